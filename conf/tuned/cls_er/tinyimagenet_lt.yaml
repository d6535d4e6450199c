# @package _global_
# Source: er's learning rate. The quick decay won on split=val of a shortened cifar10_lt.
# That of protocol=paper is untried.
lr: 0.1
strategy:
  decay: "${by:${protocol},{quick:0.9,paper:0.98}}"
