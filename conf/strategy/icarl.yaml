_target_: rcl.strategies.icarl.ICaRL
supports:
  single_label: [herding, task_balanced, class_balanced, uncertainty]
traits: {draws: false, losses: [bce]}
