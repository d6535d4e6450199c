_target_: rcl.strategies.blp.BalancedPropagation
supports:
  single_label: [herding, class_balanced, task_balanced, reservoir, ring, uncertainty, gradient]
  multi_label: [task_balanced, class_balanced, reservoir, ring, uncertainty, gradient, prs]
traits:
  own_head: true
  continues: true
  # For the streams that train from scratch. Source: split=val on cifar10_lt.
  recipe: {optimizer: muon, lr: 3e-3, schedule: linear}
# discriminant: fitted on the exemplars and the task. running: on running sums of all images.
classifier: ${by_labels:discriminant,linear}
propagate: true  # learn what the last task's network says of the old classes
imprint: ${by_labels:false,true}  # new classes start from the present features, not at random
absence: ${by_labels:0.0,0.15}  # weight of counting new classes as absent from the memory
averaging: 0.0  # the teacher's share of the weights, after each later task
later_epochs_share: 1.0  # of epochs, in each task after the first
later_lr_share: 1.0  # of lr, likewise
adapted_share: null  # of the scores. The rest is BDA's, on the backbone as it came. null: no BDA
# For classifier=running:
multilayer: false  # it reads every block, and not the pooled feature alone
centres: false  # it also reads the middle of the last stage's maps
four_views: false  # it also predicts from mirrored and enlarged views
carry_means: false  # an old class's mean moves as its exemplars do
rotations: false  # each rotation of a class by a quarter is a class of its own
allowed:
  classifier: [discriminant, running, cosine, linear]
  absence: {at_least: 0}
  averaging: {at_least: 0, at_most: 1}
  later_epochs_share: {above: 0, at_most: 1}
  later_lr_share: {above: 0, at_most: 1}
  adapted_share: {at_least: 0, at_most: 1, or_null: true}
