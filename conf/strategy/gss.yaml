# GSS (Aljundi et al., 2019) is ER with the gradient buffer.
_target_: rcl.strategies.er.ExperienceReplay
supports:
  single_label: [gradient]
hidden: masked
allowed:
  hidden: [masked]
