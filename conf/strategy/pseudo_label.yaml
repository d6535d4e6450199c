_target_: rcl.strategies.pseudo_label.PseudoLabel
supports:
  multi_label: [none]
