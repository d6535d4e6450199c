_target_: rcl.losses.classification.Asymmetric
supports: [multi_label]
gamma_positive: 0.0
gamma_negative: 4.0
margin: 0.05
allowed:
  gamma_positive: {at_least: 0}
  gamma_negative: {at_least: 0}
  margin: {at_least: 0, below: 1}
