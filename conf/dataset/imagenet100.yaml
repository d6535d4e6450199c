# @package _global_
defaults:
  - imagenet_r
  - _self_

dataset:
  traits: {classes: 100}
  benchmark: imagenet100
