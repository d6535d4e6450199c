# @package _global_
# PBR with a linear head.
defaults:
  - pbr@strategy
  - _self_

strategy:
  traits: {tuned_as: pbr}
  classifier: linear
