# @package _global_
defaults:
  - imagenet_r
  - _self_

dataset:
  benchmark: cub200
