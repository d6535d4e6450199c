# @package _global_
# All of CIFAR-100, as the methods for pretrained transformers use it.
defaults:
  - override /imbalance_ratio: balanced
  - override /backbone: vit_b16

dataset:
  _target_: rcl.data.cifar.cifar100_lt
  traits: {labels: single_label, classes: 100}
  tasks: 10
  order: ordered
  class_order: null
  class_order_seed: 1993
  head_size: 500  # training images of the largest class
  allowed:
    order: [ordered, shuffled]
    head_size: {at_least: 1, at_most: 500}

buffer:
  size: 2000
epochs: 20
batch_size: 48
lr: 0.01
momentum: 0.9
weight_decay: 5e-4
schedule: cosine
augmentation: wide_crop
