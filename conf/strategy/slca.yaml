# @package _global_
defaults:
  - override /backbone: vit_b16

strategy:
  _target_: rcl.strategies.slca.SLCA
  supports:
    single_label: [none]
  traits: {own_head: true}
  backbone_lr_share: 0.01
  alignment_epochs: 3
  alignment_lr: 0.01
  draws: 256  # per class and epoch
  allowed:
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
