# @package _global_
# BLP's parts, one row each. It takes any dataset, and runs the rows that its labels have.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: cifar10_lt
      strategy: blp,blp_no_propagation,blp_no_imprint,blp_no_balance,blp_no_mix,blp_no_discriminant,blp_no_herding
