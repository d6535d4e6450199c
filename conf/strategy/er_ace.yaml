_target_: rcl.strategies.er_ace.AsymmetricReplay
supports:
  single_label: [reservoir, task_balanced, class_balanced, herding, ring, uncertainty, gradient]
traits: {own_head: true}
scale: 10.0  # multiplies the cosines
allowed:
  scale: {above: 0}
