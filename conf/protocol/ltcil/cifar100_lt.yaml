# @package _global_
dataset:
  _target_: rcl.data.ltcil.cifar100_ltcil
  traits:
    backbones: {ltcil: resnet32}
  tasks: B50-C10

buffer:
  per_class: 20
epochs: 160
batch_size: 128
optimizer: sgd
lr: 0.1
momentum: 0.9
weight_decay: 5e-4
schedule: step
milestones: [80, 120]
augmentation: padded_crop
