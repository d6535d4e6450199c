# @package _global_
# A data set with no file in quick/ is quick already.
defaults:
  - optional quick: ${dataset}

protocol: quick
