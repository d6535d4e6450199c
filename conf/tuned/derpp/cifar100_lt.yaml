# @package _global_
# Source: Mammoth's alpha for Sequential CIFAR-100, and its CIFAR-10 values for the rest.
lr: 0.03
strategy:
  alpha: 0.1
  beta: 0.5
