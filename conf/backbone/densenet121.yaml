# With torchvision's ImageNet weights.
defaults:
  - timm
  - _self_

model: densenet121.tv_in1k
