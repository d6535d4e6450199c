# @package _global_
# BLP's parts on a long tail, one row each. It takes any single-label dataset.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: cifar10_lt
      strategy: blp,blp_no_propagation,blp_no_discriminant,blp_no_herding
