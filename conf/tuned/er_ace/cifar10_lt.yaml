# @package _global_
# Source: the learning rate that most baselines share, with no search.
lr: 0.03
