# @package _global_
defaults:
  - override /backbone: resnet18

dataset:
  _target_: rcl.data.cifar.cifar10_lt
  traits: {labels: single_label, classes: 10}
  tasks: 5  # a count, or each task's number of classes
  order: ordered
  class_order: null
  class_order_seed: null
  head_size: 5000  # training images of the largest class
  allowed:
    order: [ordered, shuffled]
    head_size: {at_least: 1, at_most: 5000}

buffer:
  size: 200
epochs: 50
batch_size: 32
# A strategy's own recipe comes first.
optimizer: ${recipe:optimizer,sgd}
lr: ${recipe:lr,0.03}
momentum: ${recipe:momentum,0.0}
schedule: ${recipe:schedule,constant}
augmentation: crop_flip
