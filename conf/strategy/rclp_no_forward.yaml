# RCLP without the forward step.
defaults:
  - rclp
  - _self_

traits: {tuned_as: rclp}
forward_step: false
