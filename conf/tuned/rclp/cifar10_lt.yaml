# @package _global_
# Source: the rate that PBR and DER++ use here, with no search. RCLP's paper has no CIFAR-10 run.
lr: 0.03
