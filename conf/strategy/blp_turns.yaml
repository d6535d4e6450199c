# @package _global_
defaults:
  - blp_many
  - _self_

strategy:
  _target_: rcl.strategies.blp_turns.TurnedPropagation
  supports:
    single_label: [herding, class_balanced]
