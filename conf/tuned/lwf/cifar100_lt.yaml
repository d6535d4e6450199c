# @package _global_
# Source: Mammoth's lr for Sequential CIFAR-100, and its CIFAR-10 values for the rest.
lr: 0.03
weight_decay: 5e-4
strategy:
  alpha: 3.0
