_target_: rcl.strategies.gem.GradientEpisodicMemory
supports:
  single_label: [ring, task_balanced]
traits: {draws: false, slot_for_each_task: true}
gamma: 0.5  # the least weight of each earlier task's gradient in a projection
allowed:
  gamma: {at_least: 0}
