# @package _global_
# Source: Mammoth's settings for Sequential CIFAR-10 (Buzzega et al., 2020).
lr: 0.03
strategy:
  alpha: "${nearest:${buffer.size},{200:0.1,500:0.2}}"
  beta: 0.5
