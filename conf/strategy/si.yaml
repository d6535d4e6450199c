_target_: rcl.strategies.si.SynapticIntelligence
supports:
  single_label: [none]
c: 0.5  # weight of the penalty
xi: 1.0  # damps the importance of weights that barely moved
allowed:
  c: {at_least: 0}
  xi: {above: 0}
