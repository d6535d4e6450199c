# @package _global_
defaults:
  - override /backbone: vit_b16_in21k

strategy:
  _target_: rcl.strategies.inflora.InfLoRA
  supports:
    single_label: [none]
  traits: {own_head: true}
  rank: 10
  covered_share: 0.95  # of the first task's inputs. It rises towards 1
  test_crop: null  # the share of each side that is seen outside training. null: all
  allowed:
    test_crop: {at_least: 0.5, at_most: 1, or_null: true}
    covered_share: {above: 0, at_most: 1}

# Source: the authors' settings for CIFAR-100.
epochs: 20
batch_size: 128
optimizer: adam
lr: 5e-4
weight_decay: 0
schedule: cosine
augmentation: resized_crop
