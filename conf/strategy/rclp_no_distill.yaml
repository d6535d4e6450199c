# RCLP without feature distillation.
defaults:
  - rclp
  - _self_

traits: {tuned_as: rclp}
distill: false
