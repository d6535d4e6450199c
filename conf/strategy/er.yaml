_target_: rcl.strategies.er.ExperienceReplay
supports:
  single_label: [reservoir, task_balanced, class_balanced, herding, ring, uncertainty, gradient, prs]
  multi_label: [task_balanced, reservoir, class_balanced, ring, uncertainty, gradient, prs]
traits: {continues: true}
hidden: masked  # negative: hidden labels count as absent
allowed:
  hidden: [masked, negative]
