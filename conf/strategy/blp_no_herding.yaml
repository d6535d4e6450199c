# BLP storing random images, with an equal share per class.
defaults:
  - blp
  - _self_

traits: {tuned_as: blp}
supports: {single_label: [class_balanced], multi_label: null}
