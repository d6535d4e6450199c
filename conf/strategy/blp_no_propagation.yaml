# BLP without the last task's network's word on the old classes.
defaults:
  - blp
  - _self_

traits: {tuned_as: blp}
propagate: false
