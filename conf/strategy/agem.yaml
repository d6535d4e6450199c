_target_: rcl.strategies.agem.AveragedGEM
supports:
  single_label: [ring, task_balanced, class_balanced, herding, uncertainty]
reference: earlier_tasks  # where the reference batch is drawn from
allowed:
  reference: [earlier_tasks, whole_buffer]
