# @package _global_
# The RCLP paper's ablation. Its Replay is er with hidden=negative. It takes any multi-label dataset.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: chest_xray
      strategy: er,pseudo_label,rclp_no_backward,rclp_no_forward,rclp_no_mask,rclp_no_distill,rclp,joint
      strategy.hidden: negative,masked
