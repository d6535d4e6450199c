# RCLP without the backward step.
defaults:
  - rclp
  - _self_

traits: {tuned_as: rclp}
backward_step: false
