# @package _global_
# PBR storing in random order.
defaults:
  - pbr@strategy
  - _self_

strategy:
  traits: {tuned_as: pbr}
  supports: {single_label: [uncertainty]}
buffer:
  rank: random
