# @package _global_
# Source: the authors' settings for VOC.
optimizer: adam
weight_decay: 0
schedule: constant
warmup_epochs: 0
