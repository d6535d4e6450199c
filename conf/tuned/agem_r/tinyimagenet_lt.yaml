# @package _global_
# Source: Mammoth's lr for Sequential Tiny ImageNet.
lr: 0.01
