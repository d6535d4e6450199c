# @package _global_
# The PBR paper's Tiny ImageNet table: 128 runs per seed. It leaves iCaRL with 50 exemplars blank.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: tinyimagenet_lt
      imbalance_ratio: 0.01,0.02,0.05,0.1
      strategy: er,agem,agem_r,icarl,fdr,der,derpp,pbr
      buffer.size: 50,200,500,1000
