# @package _global_
# PBR without the boundary constraint.
defaults:
  - pbr@strategy
  - _self_

strategy:
  traits: {tuned_as: pbr}
  alpha: 0.0
