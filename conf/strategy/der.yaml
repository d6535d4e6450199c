_target_: rcl.strategies.der.DarkReplay
supports:
  single_label: [reservoir, task_balanced, class_balanced, herding, ring, uncertainty, gradient]
  multi_label: [task_balanced, class_balanced, uncertainty, prs]
alpha: "${by_labels:0.3,1.0}"  # weight of the stored outputs: single-label, multi-label
hidden: "${by_labels:null,masked}"  # negative: hidden labels count as absent
allowed:
  alpha: {at_least: 0}
  hidden: [masked, negative, null]
