# BLP predicting with the cosine head that it trains.
defaults:
  - blp
  - _self_

traits: {tuned_as: blp}
supports: {multi_label: null}
classifier: cosine
