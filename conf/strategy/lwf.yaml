_target_: rcl.strategies.lwf.LearningWithoutForgetting
supports:
  single_label: [none]
  multi_label: [none]
alpha: "${by_labels:1.0,2.0}"  # weight of the distillation: single-label, multi-label
temperature: "${by_labels:2.0,1.0}"
allowed:
  alpha: {at_least: 0}
  temperature: {above: 0}
