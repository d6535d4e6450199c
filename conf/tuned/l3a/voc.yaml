# @package _global_
# Source: the authors' settings.
threshold: 0.525
warmup_epochs: 0.2
