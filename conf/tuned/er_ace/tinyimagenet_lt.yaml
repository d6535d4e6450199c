# @package _global_
# Source: the rate that most baselines share, with no search.
lr: 0.03
