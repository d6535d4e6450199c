# @package _global_
# PODNet with the second stage of Liu et al. (2022).
defaults:
  - podnet@strategy
  - _self_

strategy:
  lws: true
