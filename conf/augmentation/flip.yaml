# @package _global_
augmentation: flip
