# @package _global_
dataset:
  image_size: 96
epochs: 5
