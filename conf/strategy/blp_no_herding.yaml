# BLP storing random images, in equal shares a class.
defaults:
  - blp
  - _self_

traits: {tuned_as: blp}
supports: {single_label: [class_balanced], multi_label: null}
