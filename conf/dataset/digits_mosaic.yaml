# @package _global_
dataset:
  _target_: rcl.data.digits.digits_mosaic
  traits: {labels: multi_label, classes: 10}
  overlap: true  # false: an image joins one of its tasks, and not all

buffer:
  size: 0.03
epochs: 10
batch_size: 32
# A strategy's own recipe comes first.
optimizer: ${recipe:optimizer,adam}
schedule: ${recipe:schedule,constant}
lr: 3e-3
