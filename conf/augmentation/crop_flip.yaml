# @package _global_
augmentation: crop_flip
