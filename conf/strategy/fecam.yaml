# @package _global_
defaults:
  - override /backbone: vit_b16

strategy:
  _target_: rcl.strategies.fecam.FeCAM
  supports:
    single_label: [none]
  traits: {own_head: true}
  adapter_width: 64
  shrinkage: 100.0  # added to each variance
  allowed:
    adapter_width: {at_least: 1, at_most: 4096}
    shrinkage: {above: 0}

# Source: RanPAC's adaptation. Only the first task takes steps.
epochs: 20
batch_size: 48
optimizer: sgd
lr: 0.01
momentum: 0.9
weight_decay: 5e-4
schedule: cosine
augmentation: wide_crop
