# @package _global_
dataset:
  image_size: 96
epochs: 4
lr: 2e-3
