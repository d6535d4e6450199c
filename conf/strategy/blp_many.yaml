# @package _global_
strategy:
  _target_: rcl.strategies.blp_many.ManyClassPropagation
  supports:
    single_label: [herding, class_balanced]
  traits: {own_head: true, continues: true}
  propagate: true
  multilayer: true  # false: the discriminant reads the pooled feature alone
  centres: true  # it also reads the middle of the last stage's maps
  four_views: true  # false: one pass to predict, without mirrored and enlarged views
  carry_means: true  # an old class's mean moves as its exemplars do
  averaging: 0.5  # the teacher's share of the weights, after each later task
  later_epochs_share: 0.3  # of epochs, in each task after the first
  later_lr_share: 0.3  # of lr, likewise
  allowed:
    averaging: {at_least: 0, at_most: 1}
    later_epochs_share: {above: 0, at_most: 1}
    later_lr_share: {above: 0, at_most: 1}

# Source: split=val on cifar100_lt with protocol=ltcil. Muon and its rate are BLP's.
lr: 3e-3
batch_size: 64
optimizer: muon
momentum: 0
weight_decay: 0
schedule: linear
milestones: []
augmentation: strong_rand_augment
