# @package _global_
# Source: the best of 0.3, 0.6 and 0.9 on split=val, seeds 100 and 101.
strategy:
  decay: 0.3
