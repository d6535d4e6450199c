# @package _global_
# Ten tasks without exemplars. Each method has its own backbone, unless you give one to all.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: cifar100,imagenet_r,cub200
      strategy: ncm,l2p,dualprompt,coda_prompt,inflora,slca,fecam,air,ranpac_adapter,bda
