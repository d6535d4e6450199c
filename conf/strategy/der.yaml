_target_: rcl.strategies.der.DarkReplay
supports:
  single_label: [reservoir, task_balanced, class_balanced, herding, ring, uncertainty, gradient]
alpha: 0.3  # weight of the stored logits
allowed:
  alpha: {at_least: 0}
