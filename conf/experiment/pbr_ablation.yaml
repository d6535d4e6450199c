# @package _global_
# PBR's parts, one row each. It takes any single-label dataset.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: cifar10_lt
      strategy: pbr,pbr_random,pbr_linear,pbr_linear_random,pbr_no_boundary,pbr_no_prototype,pbr_supplement_coin
