# @package _global_
# Source: Mammoth's lr for Sequential Tiny ImageNet, and its CIFAR-10 values for the rest.
lr: 0.03
weight_decay: 2e-5
