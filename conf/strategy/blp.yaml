_target_: rcl.strategies.blp.BalancedPropagation
supports:
  single_label: [herding, class_balanced, task_balanced, reservoir, ring, uncertainty, gradient]
  multi_label: [task_balanced, class_balanced, reservoir, ring, uncertainty, gradient, prs]
traits: {own_head: true, continues: true}
classifier: ${by_labels:discriminant,linear}
propagate: true  # learn what the last task's network says of the old classes
imprint: ${by_labels:null,true}  # new classes start from the present features, not at random
absence: ${by_labels:null,0.15}  # weight of counting new classes as absent from the memory
allowed:
  classifier: [discriminant, cosine, linear]
