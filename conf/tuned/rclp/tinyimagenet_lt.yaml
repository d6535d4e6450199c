# @package _global_
# Source: PBR's and DER++'s learning rate, with no search. RCLP's paper has no Tiny ImageNet run.
lr: 0.03
