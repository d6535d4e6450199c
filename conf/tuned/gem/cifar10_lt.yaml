# @package _global_
# Source: Mammoth's settings for Sequential CIFAR-10 (Buzzega et al., 2020).
lr: 0.03
strategy:
  gamma: 0.5
