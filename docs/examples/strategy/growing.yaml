_target_: growing.Growing
supports:
  single_label: [herding, class_balanced, reservoir]
auxiliary_weight: 1.0
