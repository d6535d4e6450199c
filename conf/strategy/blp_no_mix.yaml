# BLP without CutMix, which multi-label data never has.
defaults:
  - blp
  - _self_

traits: {tuned_as: blp}
supports: {multi_label: null}
mix: 0.0
