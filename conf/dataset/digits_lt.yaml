# @package _global_
defaults:
  - override /imbalance_ratio: moderate

dataset:
  _target_: rcl.data.digits.digits_lt
  traits: {labels: single_label, classes: 10}
  tasks: 5  # a count, or each task's number of classes
  order: ordered
  class_order: null
  class_order_seed: null
  head_size: 120  # training images of the largest class
  allowed:
    order: [ordered, shuffled]
    head_size: {at_least: 1, at_most: 120}

buffer:
  size: 30
epochs: 20
batch_size: 16
# A strategy's own recipe comes first.
optimizer: ${recipe:optimizer,sgd}
lr: ${recipe:lr,0.03}
momentum: ${recipe:momentum,0.0}
schedule: ${recipe:schedule,constant}
