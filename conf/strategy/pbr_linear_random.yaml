# @package _global_
# PBR with a linear head, storing in random order.
defaults:
  - pbr@strategy
  - _self_

strategy:
  traits: {tuned_as: pbr}
  supports: {single_label: [uncertainty]}
  classifier: linear
buffer:
  rank: random
