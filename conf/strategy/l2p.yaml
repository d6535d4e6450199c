# @package _global_
defaults:
  - override /backbone: vit_b16

strategy:
  _target_: rcl.strategies.l2p.L2P
  supports:
    single_label: [none]
  traits: {own_head: true}
  pool_size: 10
  length: 5  # tokens of a prompt
  chosen: 5  # prompts for an image
  key_weight: 0.1
  allowed:
    pool_size: {at_least: 1, at_most: 10000}
    length: {at_least: 1, at_most: 1000}

# Source: LAMDA-PILOT's settings for CIFAR-100.
epochs: 5
batch_size: 16
optimizer: adam
lr: 0.001875
weight_decay: 0
schedule: constant
augmentation: wide_crop
