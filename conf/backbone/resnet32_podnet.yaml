# PODNet's ResNet-32. It has no ReLU after a block's sum, and its shortcuts have no parameters.
architecture: resnet32_podnet
width: 16
allowed:
  architecture: [resnet32_podnet]
  width: {at_least: 8, at_most: 1024}
