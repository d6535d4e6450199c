# @package _global_
# Source: Mammoth's lr for Sequential CIFAR-100, and its CIFAR-10 values for the rest.
lr: 0.3
weight_decay: 2e-5
