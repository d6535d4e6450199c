# @package _global_
defaults:
  - override /backbone: vit_b16_in21k_in1k

strategy:
  _target_: rcl.strategies.slca.SLCA
  supports:
    single_label: [none]
  traits: {own_head: true}
  backbone_lr_share: 0.01
  alignment_epochs: 3
  alignment_lr: 0.01
  draws: 256  # per class and epoch
  test_crop: 0.875  # the share of each side that is seen outside training. null: all
  allowed:
    test_crop: {at_least: 0.5, at_most: 1, or_null: true}
    backbone_lr_share: {at_least: 0}
    alignment_epochs: {at_least: 0}
    alignment_lr: {above: 0}
    draws: {at_least: 1, at_most: 10000}

# Source: LAMDA-PILOT's settings for CIFAR-100.
epochs: 20
batch_size: 64
optimizer: sgd
lr: 0.01
momentum: 0.9
weight_decay: 5e-4
schedule: step
milestones: [18]
augmentation: wide_crop
