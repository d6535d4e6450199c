# @package _global_
backbone:
  width: 16
epochs: 10
