_target_: rcl.strategies.rclp.LabelPropagation
supports:
  single_label: [task_balanced, reservoir, class_balanced, herding, ring, uncertainty, gradient]
  multi_label: [task_balanced, reservoir, class_balanced, ring, uncertainty, gradient, prs]
traits: {continues: true}
forward_step: true  # the teacher labels new images with the old classes
backward_step: true  # the new network labels the memory with the new classes
mask: true  # memory images train only old and observed classes
distill: true  # hold the middle feature map to the teacher's
distill_weight: 1.0
passes: shared  # by stream and memory. The authors use separate, which scored lower on split=val
allowed:
  passes: [shared, separate]
  distill_weight: {at_least: 0}
