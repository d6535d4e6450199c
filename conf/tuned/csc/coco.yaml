# @package _global_
# Source: the authors' weight for VOC, times 20 / 80, as the entropy is a sum over classes.
strategy:
  entropy_weight: 0.01
