_target_: rcl.strategies.podnet.PODNet
supports:
  single_label: [herding, class_balanced]
traits:
  own_head: true
  draws: false
  backbones: {resnet32: resnet32_podnet}
  recipe: {momentum: 0.9}  # the authors'
proxies: 10  # per class
spatial_weight: 3.0  # these two are multiplied by sqrt(seen classes / new classes)
feature_weight: 1.0
lws: false  # true: a second stage of learnable weight scaling
lws_epochs: 30
lws_lr: 0.1
lws_alone_up_to: 0  # a later task with at most so many images per class gets that stage alone
allowed:
  proxies: {at_least: 1, at_most: 100}
  lws_epochs: {at_least: 1}
  lws_lr: {above: 0}
