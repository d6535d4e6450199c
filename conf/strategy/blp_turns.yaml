# @package _global_
defaults:
  - blp_many
  - _self_

strategy:
  _target_: rcl.strategies.blp_turns.TurnedPropagation
  four_views: false  # true: the four views of each turn, which makes 16 passes
