# That of protocol=ltcil.
defaults:
  - resized_crop
  - _self_

padding: 4
