# That of strategy=blp_many.
defaults:
  - rand_augment
  - _self_

magnitude: 12
