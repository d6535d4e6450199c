# @package _global_
# PBR, where a task never overwrites its own images, so that its best-ranked ones stay.
defaults:
  - pbr@strategy
  - _self_

strategy:
  traits: {tuned_as: pbr}
  supports: {single_label: [uncertainty]}
buffer:
  keep_best: true
