_target_: rcl.strategies.icarl.ICaRL
supports:
  single_label: [herding, task_balanced, class_balanced, uncertainty]
traits: {own_head: true, draws: false, losses: [bce]}
