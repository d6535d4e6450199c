# That of the methods for pretrained transformers.
defaults:
  - resized_crop
  - _self_

scale: [0.05, 1.0]
