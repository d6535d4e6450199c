# @package _global_
defaults:
  - override /backbone: vit_b16_in21k_in1k

strategy:
  _target_: rcl.strategies.coda_prompt.CodaPrompt
  supports:
    single_label: [none]
  traits: {own_head: true}
  pool_size: 100  # the tasks share it equally
  length: 8  # half keys and half values
  blocks: [0, 1, 2, 3, 4]
  test_crop: null  # the share of each side that is seen outside training. null: all
  allowed:
    test_crop: {at_least: 0.5, at_most: 1, or_null: true}
    pool_size: {at_least: 1, at_most: 10000}
    length: {at_least: 2, at_most: 1000}

# Source: LAMDA-PILOT's settings for CIFAR-100.
epochs: 20
batch_size: 128
optimizer: adam
lr: 0.001
weight_decay: 0
schedule: cosine
augmentation: resized_crop
