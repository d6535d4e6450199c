# @package _global_
# Source: split=val on cifar10_lt. Every stream that starts from random weights has the same.
optimizer: muon
lr: 3e-3
schedule: linear
