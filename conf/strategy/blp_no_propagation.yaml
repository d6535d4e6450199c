# BLP without the teacher's labels.
defaults:
  - blp
  - _self_

traits: {tuned_as: blp}
propagate: false
