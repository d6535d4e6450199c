# @package _global_
# Source: PBR's and DER++'s learning rate, with no search. RCLP's paper has no CIFAR-100 run.
lr: 0.03
