# @package _global_
defaults:
  - override /backbone: vit_b16

strategy:
  _target_: rcl.strategies.air.AIR
  supports:
    single_label: [none]
  traits: {own_head: true, steps: false}
  features: 8192  # of the random projection. The Gram matrix takes 8 x features^2 bytes
  ridge: null  # null: searched on the first task's images. The authors' ResNet has 0.1
  allowed:
    features: {at_least: 1, at_most: 20000}
    ridge: {above: 0, or_null: true}
