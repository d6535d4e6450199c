# @package _global_
# Source: Mammoth's alpha for Sequential Tiny ImageNet, and its CIFAR-10 values for the rest.
lr: 0.01
weight_decay: 5e-4
strategy:
  alpha: 1.0
