# SigLIP ViT-B/16 (Zhai et al., 2023). It has a text encoder, so `bda` also reads the classes' names.
defaults:
  - transformers
  - _self_

model: google/siglip-base-patch16-224
min_input_size: 224  # smaller images are enlarged, unless input_size is given
