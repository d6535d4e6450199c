_target_: rcl.strategies.pbr.BalancedReplay
supports:
  single_label: [uncertainty, reservoir, task_balanced, class_balanced, herding, ring, gradient]
traits: {own_head: true, continues: true}
classifier: cosine
tau1: 0.1  # divides the cosines
tau2: 2.0  # temperature of the boundary constraint
alpha: 1.0  # weight of the boundary constraint
beta: 0.1  # weight of the prototype constraint
allowed:
  classifier: [cosine, linear]
  tau1: {above: 0}
  tau2: {above: 0}
  alpha: {at_least: 0}
  beta: {at_least: 0}
