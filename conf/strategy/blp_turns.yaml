# @package _global_
# BLP for many classes, which also learns each image's rotation.
defaults:
  - blp_many
  - _self_

strategy:
  _target_: rcl.strategies.blp_turns.TurnedPropagation
  rotations: true
