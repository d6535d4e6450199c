# For a few epochs on a pretrained backbone.
defaults:
  - resized_crop
  - _self_

scale: [0.5, 1.0]
