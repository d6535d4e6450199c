# @package _global_
defaults:
  - override /backbone: vit_b16_in21k_in1k

strategy:
  _target_: rcl.strategies.l2p.L2P
  supports:
    single_label: [none]
  traits: {own_head: true}
  pool_size: 10
  length: 5  # tokens of a prompt
  chosen: 5  # prompts for an image
  key_weight: 0.1
  test_crop: 0.875  # the share of each side that is seen outside training. null: all
  allowed:
    test_crop: {at_least: 0.5, at_most: 1, or_null: true}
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
