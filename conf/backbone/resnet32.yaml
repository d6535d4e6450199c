# The CIFAR network of He et al. (2016), with 1x1 convolutions as its halving shortcuts.
architecture: resnet32
width: 16
allowed:
  architecture: [resnet32]
  width: {at_least: 8, at_most: 1024}
