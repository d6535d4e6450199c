# @package _global_
strategy:
  _target_: rcl.strategies.l3a.L3A
  supports:
    multi_label: [none]
  traits: {own_head: true, losses: [asymmetric, bce]}
  features: 8192  # of the random projection. The Gram matrix takes 8 x features^2 bytes
  ridge: null  # null: searched on the first task's images. The authors' TResNet has 1000
  pseudo_threshold: 0.7
  allowed:
    features: {at_least: 1, at_most: 20000}
    ridge: {above: 0, or_null: true}
    pseudo_threshold: {above: 0, below: 1}

# Source: the authors' settings. Only the first task takes steps.
epochs: 1
optimizer: adam
lr: 4e-5
augmentation: none
