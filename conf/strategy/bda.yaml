defaults:
  - override /backbone@_global_.backbone: dinov2

_target_: rcl.strategies.bda.BalancedDiscriminant
supports:
  single_label: [none]
  multi_label: [none]
traits: {own_head: true, steps: false, continues: true, sets_thresholds: true}
multilayer: true  # false: the pooled feature alone, and no patches
patches: true  # heat maps and, where a multi-label class shows in small parts, its best patch's score
names: null  # whether the classes' names count. null: if the backbone has a text encoder
descriptions: null  # to be read in place of names: '{akiec:an actinic keratosis}'
shrinkage: null  # times the covariance's mean eigenvalue. null: chosen from the training data
allowed:
  names: [null, true, false]
  shrinkage: {at_least: 1e-3, at_most: 1e6, or_null: true}
