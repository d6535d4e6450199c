architecture: resnet18
width: 64
allowed:
  architecture: [convnet, resnet18]
  width: {at_least: 8, at_most: 1024}
