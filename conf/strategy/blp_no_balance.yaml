# BLP without its correction of what a step draws.
defaults:
  - blp
  - _self_

traits: {tuned_as: blp}
balance: false
