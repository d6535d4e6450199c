_target_: rcl.strategies.joint.Joint
supports:
  single_label: [none]
  multi_label: [none]
