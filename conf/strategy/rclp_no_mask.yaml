# RCLP without the masking loss.
defaults:
  - rclp
  - _self_

traits: {tuned_as: rclp}
mask: false
