# @package _global_
# Source: Mammoth's lr for Sequential CIFAR-100.
lr: 0.03
