# @package _global_
# Source: split=val, seeds 100 to 103.
optimizer: muon
lr: 4.5e-3
schedule: linear
