# @package _global_
dataset:
  image_size: 96
epochs: 4
warmup_epochs: 0.5
