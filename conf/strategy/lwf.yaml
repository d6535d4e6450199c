_target_: rcl.strategies.lwf.LearningWithoutForgetting
supports:
  single_label: [none]
alpha: 1.0  # weight of the distillation
temperature: 2.0
allowed:
  alpha: {at_least: 0}
  temperature: {above: 0}
