# @package _global_
# Source: Mammoth's settings for Sequential CIFAR-10 (Buzzega et al., 2020).
lr: 0.03
strategy:
  strength: "${nearest:${buffer.size},{200:0.2,500:0.1}}"
  beta: "${nearest:${buffer.size},{200:0.5,500:0.3}}"
  gamma: 0.1
