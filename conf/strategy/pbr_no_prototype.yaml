# @package _global_
# PBR without the prototype constraint.
defaults:
  - pbr@strategy
  - _self_

strategy:
  traits: {tuned_as: pbr}
  beta: 0.0
