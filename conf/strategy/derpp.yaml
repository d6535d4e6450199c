_target_: rcl.strategies.derpp.DarkReplayPlus
supports:
  single_label: [reservoir, task_balanced, class_balanced, herding, ring, uncertainty, gradient]
  multi_label: [reservoir, task_balanced, class_balanced, ring, uncertainty, gradient, prs]
traits: {continues: true}
alpha: 0.1  # weight of the stored logits
beta: 0.5  # weight of the stored labels
one_draw: false  # true: one replay batch for both terms, in one pass with the stream
allowed:
  alpha: {at_least: 0}
  beta: {at_least: 0}
