# @package _global_
strategy:
  _target_: rcl.strategies.l3a.L3A
  supports:
    multi_label: [none]
  traits: {own_head: true, losses: [asymmetric, bce]}
  features: 8192  # of the random projection. The Gram matrix takes 8 x features^2 bytes
  ridge: 1000.0  # the authors' for a convolutional network. They give a ViT 1
  pseudo_threshold: 0.7
  allowed:
    features: {at_least: 1, at_most: 20000}
    ridge: {above: 0}
    pseudo_threshold: {above: 0, below: 1}

# Source: the authors' settings. Only the first task takes steps.
epochs: 1
optimizer: adam
lr: 4e-5
