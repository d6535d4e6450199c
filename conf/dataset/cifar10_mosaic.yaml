# @package _global_
dataset:
  _target_: rcl.data.cifar.cifar10_mosaic
  traits:
    labels: multi_label
    classes: 10
    backbones: {paper: resnet18, quick: timm}
  overlap: true  # false: an image joins one of its tasks, and not all
  train_mosaics: 20000  # per domain
  held_out_mosaics: 2000  # per domain, for validation and for testing each
  allowed:
    train_mosaics: {at_least: 100, at_most: 100000}
    held_out_mosaics: {at_least: 100, at_most: 100000}

buffer:
  size: 0.03
epochs: 10
batch_size: 32
# A strategy's own recipe comes first.
optimizer: ${recipe:optimizer,adam}
schedule: ${recipe:schedule,constant}
lr: 1e-3
augmentation: flip
