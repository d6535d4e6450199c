# @package _global_
# LUCIR with the second stage of Liu et al. (2022).
defaults:
  - lucir@strategy
  - _self_

strategy:
  lws: true
  lws_alone_up_to: 10
