# ViT-B/16, trained on ImageNet-21k alone (Steiner et al., 2022).
defaults:
  - vit_b16
  - _self_

model: vit_base_patch16_224.augreg_in21k
