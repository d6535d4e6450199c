# @package _global_
# Source: Mammoth's lr for Sequential Tiny ImageNet.
lr: "${nearest:${buffer.size},{200:0.1,500:0.03}}"
