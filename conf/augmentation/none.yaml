# @package _global_
augmentation: none
