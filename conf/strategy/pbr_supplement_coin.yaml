# @package _global_
# PBR with the supplement's coin.
defaults:
  - pbr@strategy
  - _self_

strategy:
  traits: {tuned_as: pbr}
  supports: {single_label: [uncertainty]}
buffer:
  coin: supplement
