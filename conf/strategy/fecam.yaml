# @package _global_
defaults:
  - override /backbone: vit_b16_in21k_in1k

strategy:
  _target_: rcl.strategies.fecam.FeCAM
  supports:
    single_label: [none]
  traits: {own_head: true}
  adapter_width: 64
  shrinkage: 100.0  # added to each variance
  test_crop: 0.875  # the share of each side that is seen outside training. null: all
  allowed:
    test_crop: {at_least: 0.5, at_most: 1, or_null: true}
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
