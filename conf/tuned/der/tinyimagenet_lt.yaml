# @package _global_
# Source: Mammoth's alpha for Sequential Tiny ImageNet, and its CIFAR-10 values for the rest.
lr: 0.03
strategy:
  alpha: 0.1
