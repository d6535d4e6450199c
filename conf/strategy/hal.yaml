_target_: rcl.strategies.hal.HindsightAnchors
supports:
  single_label: [ring, reservoir, task_balanced, class_balanced, herding, uncertainty, gradient]
strength: 0.2  # the paper's lambda: weight of the anchors' change
beta: 0.5  # momentum of the mean feature
gamma: 0.1  # holds an anchor's feature near the mean
anchor_steps: 100
allowed:
  strength: {at_least: 0}
  beta: {at_least: 0, at_most: 1}
  gamma: {at_least: 0}
  anchor_steps: {at_least: 0, at_most: 10000}
