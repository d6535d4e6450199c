# @package _global_
# Source: Mammoth's settings for Sequential CIFAR-10, carried over with no search.
lr: 0.03
