_target_: rcl.strategies.blp.BalancedPropagation
supports:
  single_label: [herding, class_balanced, task_balanced, reservoir, ring, uncertainty, gradient]
  multi_label: [task_balanced, class_balanced, reservoir, ring, uncertainty, gradient]
traits: {continues: true}
classifier: ${by_labels:discriminant,linear}
propagate: true  # learn what the last task's network says of the old classes
imprint: true  # new classes start from the present features, and not at random
balance: true
mix: ${by_labels:0.7,0.0}  # the chance of CutMix from the second task on
allowed:
  classifier: [discriminant, cosine, linear]
  mix: {at_least: 0, at_most: 1}
