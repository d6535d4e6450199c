# PRS (Kim et al., 2020) is ER with the partitioning reservoir.
_target_: rcl.strategies.er.ExperienceReplay
supports:
  multi_label: [prs]
hidden: masked  # negative: hidden labels count as absent
allowed:
  hidden: [masked, negative]
