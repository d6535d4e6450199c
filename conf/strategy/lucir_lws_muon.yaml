# @package _global_
# LUCIR + LWS with all that blp_many has besides its method, for a fair comparison.
defaults:
  - lucir@strategy
  - _self_

strategy:
  lws: true
  lws_alone_up_to: 10
  four_views: true

lr: 3e-3
batch_size: 64
optimizer: muon
momentum: 0
weight_decay: 0
schedule: linear
milestones: []
augmentation: strong_rand_augment
