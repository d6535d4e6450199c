# @package _global_
dataset:
  train_mosaics: 3000
  held_out_mosaics: 1000
epochs: 2
