_target_: rcl.strategies.pnn.ProgressiveNetworks
supports:
  single_label: [none]
