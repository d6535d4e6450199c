# @package _global_
# Source: split=val on cifar10_lt. The other long tails have the same.
optimizer: muon
lr: 3e-3
schedule: linear
