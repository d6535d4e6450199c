# @package _global_
# Source: split=val, seeds 100 to 103.
lr: 4.5e-3
