# @package _global_
# The entropy is a sum over classes. This is the weight for VOC, times 20 / 80.
strategy:
  entropy_weight: 0.01
