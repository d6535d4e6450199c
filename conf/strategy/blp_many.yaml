# @package _global_
# BLP for many classes, of which the last have a handful of images.
defaults:
  - blp@strategy
  - _self_

strategy:
  _target_: rcl.strategies.blp_many.ManyClassPropagation
  supports: {single_label: [herding, class_balanced], multi_label: null}
  classifier: running
  averaging: 0.5
  later_epochs_share: 0.3
  later_lr_share: 0.3
  multilayer: true
  centres: true
  four_views: true
  carry_means: true

# Source: split=val on cifar100_lt with protocol=ltcil.
optimizer: ${strategy.traits.recipe.optimizer}
lr: ${strategy.traits.recipe.lr}
schedule: ${strategy.traits.recipe.schedule}
batch_size: 64
momentum: 0
weight_decay: 0
milestones: []
augmentation: strong_rand_augment
