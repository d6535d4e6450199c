_target_: rcl.losses.classification.Focal
supports: [single_label, multi_label]
gamma: 2.0
allowed:
  gamma: {at_least: 0}
