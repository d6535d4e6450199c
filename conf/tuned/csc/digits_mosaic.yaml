# @package _global_
# Source: split=val at seed 10. The entropy term moves the old classes' scores off their thresholds.
old_thresholds: carried
strategy:
  width: 64
