# @package _global_
# Source: Mammoth's strength for Sequential Tiny ImageNet, and its CIFAR-10 values for the rest.
lr: 0.03
strategy:
  strength: 25.0
  gamma: 1.0
