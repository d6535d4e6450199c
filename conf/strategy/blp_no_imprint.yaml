# BLP whose new classes start at random.
defaults:
  - blp
  - _self_

traits: {tuned_as: blp}
supports: {single_label: null}
imprint: false
