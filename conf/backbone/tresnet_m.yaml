# TResNet-M (Ridnik et al., 2021), trained on ImageNet-21k.
defaults:
  - timm
  - _self_

model: tresnet_m.miil_in21k
