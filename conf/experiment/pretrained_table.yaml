# @package _global_
# ViT-B/16 in ten tasks, without exemplars.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: cifar100,imagenet_r,cub200
      backbone: vit_b16
      strategy: ncm,l2p,dualprompt,coda_prompt,inflora,slca,fecam,air,ranpac_adapter,bda
