_target_: rcl.strategies.csc.ConfidenceSelfCalibration
supports:
  multi_label: [none]
traits: {own_head: true, losses: [bce]}
width: 1024  # of a class's vector
new_share: 0.5  # of the loss. The rest is distillation
entropy_weight: 0.04  # for 20 classes. The term is a sum over them, so lower it for more
allowed:
  width: {at_least: 1, at_most: 8192}
  new_share: {at_least: 0, at_most: 1}
