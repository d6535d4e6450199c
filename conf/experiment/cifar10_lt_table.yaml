# @package _global_
# The PBR paper's CIFAR-10 table: 104 runs per seed.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: cifar10_lt
      imbalance_ratio: 0.01,0.02,0.05,0.1
      strategy: oewc,si,lwf,pnn,er,gem,agem,agem_r,icarl,fdr,gss,hal,der,derpp,pbr
      buffer.size: 200,500
