_target_: balanced_stage.BalancedStage
supports:
  single_label: [class_balanced, herding, reservoir]
balance_epochs: 5
balance_lr: 0.03
allowed:
  balance_epochs: {at_least: 1}
  balance_lr: {above: 0}
