_target_: rcl.strategies.fdr.FunctionDistance
supports:
  single_label: [task_balanced, class_balanced, herding, uncertainty]
