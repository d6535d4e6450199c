# A-GEM with a reservoir.
_target_: rcl.strategies.agem.AveragedGEM
supports:
  single_label: [reservoir, gradient]
reference: whole_buffer
allowed:
  reference: [whole_buffer]
