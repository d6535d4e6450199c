# @package _global_
# RCLP and its paper's baselines, which have hidden=negative there. It takes any multi-label dataset.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: chest_xray
      strategy: finetune,er,der,lwf,lwf_replay,pseudo_label,rclp,joint
      strategy.hidden: negative,masked
