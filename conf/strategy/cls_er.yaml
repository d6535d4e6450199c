_target_: rcl.strategies.cls_er.ComplementaryReplay
supports:
  single_label: [reservoir, task_balanced, class_balanced, herding, ring]
consistency: 0.15  # weight of the averages' logits
decay: 0.98  # of both averages, at each of their updates
plastic_rate: 0.3  # the chance that a step updates that average
stable_rate: 0.1
allowed:
  consistency: {at_least: 0}
  decay: {at_least: 0, below: 1}
  plastic_rate: {above: 0, at_most: 1}
  stable_rate: {above: 0, at_most: 1}
