# @package _global_
defaults:
  - override /imbalance_ratio: natural
  - override /backbone: vit_b16

dataset:
  _target_: rcl.data.own.presets.preset
  traits: {reads: preset, labels: single_label, classes: 200}
  benchmark: imagenet_r
  path: null  # its class folders. null: under data_root
  tasks: 10
  class_order_seed: 1993
  image_size: 224
  fit: crop
  test_share: 0.2  # where the folders give no split
  val_share: "${by:${split},{test:0.0,val:0.1}}"
  allowed:
    benchmark: [imagenet_r, imagenet100, cub200]

buffer:
  size: 2000
epochs: 20
batch_size: 48
lr: 0.01
momentum: 0.9
weight_decay: 5e-4
schedule: cosine
augmentation: wide_crop
