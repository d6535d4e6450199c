_target_: rcl.strategies.csc.ConfidenceSelfCalibration
supports:
  multi_label: [none]
traits: {own_head: true, losses: [bce]}
width: 1024  # of a class's vector
new_share: 0.5  # of the loss. The rest is distillation
entropy_weight: null  # null: 0.04, and less beyond 20 classes, as the term is a sum over them
# true: as in the authors' code, BatchNorm's statistics and the classes' layers learn only in task 1.
frozen_after_first: null
allowed:
  width: {at_least: 1, at_most: 8192}
  new_share: {at_least: 0, at_most: 1}
