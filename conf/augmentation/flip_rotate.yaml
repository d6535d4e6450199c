# @package _global_
augmentation: flip_rotate
