# ViT-B/16 with the first release of its ImageNet-1k weights, which LAMDA-PILOT has.
defaults:
  - vit_b16
  - _self_

model: vit_base_patch16_224.augreg_in21k_ft_in1k
