_target_: rcl.strategies.lwf_replay.DistilledReplay
supports:
  multi_label: [task_balanced, reservoir, class_balanced, ring, uncertainty, gradient, prs]
hidden: masked  # negative: hidden labels count as absent
alpha: 2.0  # weight of the distillation
allowed:
  hidden: [masked, negative]
  alpha: {at_least: 0}
