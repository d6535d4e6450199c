# @package _global_
# Every strategy on the long-tailed digits, over three seeds.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: digits_lt
      strategy: finetune,er,derpp,rclp,pbr,joint
      seed: 0,1,2
