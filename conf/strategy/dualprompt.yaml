# @package _global_
defaults:
  - override /backbone: vit_b16_in21k_in1k

strategy:
  _target_: rcl.strategies.dualprompt.DualPrompt
  supports:
    single_label: [none]
  traits: {own_head: true}
  length: 5
  general_blocks: [0, 1]
  expert_blocks: [2, 3, 4]
  key_weight: 0.1
  test_crop: 0.875  # the share of each side that is seen outside training. null: all
  allowed:
    test_crop: {at_least: 0.5, at_most: 1, or_null: true}
    length: {at_least: 1, at_most: 1000}

# Source: LAMDA-PILOT's settings for CIFAR-100.
epochs: 5
batch_size: 24
optimizer: adam
lr: 0.001
weight_decay: 0
schedule: constant
augmentation: wide_crop
