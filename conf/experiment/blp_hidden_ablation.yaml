# @package _global_
# BLP's parts on hidden labels, one row each. It takes any multi-label dataset.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: digits_mosaic
      strategy: blp,blp_no_propagation,blp_no_imprint,blp_no_absence
