# BLP that leaves the memory's hidden labels out of the loss.
defaults:
  - blp
  - _self_

traits: {tuned_as: blp}
supports: {single_label: null}
absence: 0.0
