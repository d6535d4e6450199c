# @package _global_
# Source: Mammoth's beta for Sequential Tiny ImageNet, and its CIFAR-10 values for the rest.
lr: 0.03
strategy:
  alpha: "${nearest:${buffer.size},{200:0.1,500:0.2}}"
  beta: "${nearest:${buffer.size},{200:1.0,500:0.5}}"
