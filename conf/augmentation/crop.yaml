# @package _global_
augmentation: crop
