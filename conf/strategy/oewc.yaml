_target_: rcl.strategies.oewc.OnlineEWC
supports:
  single_label: [none]
strength: 10.0  # the paper's lambda
gamma: 1.0  # how much of the earlier Fisher information is kept
allowed:
  strength: {at_least: 0}
  gamma: {at_least: 0, at_most: 1}
