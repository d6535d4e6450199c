_target_: rcl.strategies.lucir.LUCIR
supports:
  single_label: [herding, class_balanced]
traits: {own_head: true, draws: false}
feature_weight: 5.0  # times sqrt(old classes / new classes)
margin: 0.5
negatives: 2  # the closest new classes, to which the margin applies
lws: false  # true: a second stage of learnable weight scaling
lws_epochs: 30
lws_lr: 0.1
lws_alone_up_to: 0  # a later task with at most so many images per class gets that stage alone
allowed:
  negatives: {at_least: 1}
  lws_epochs: {at_least: 1}
  lws_lr: {above: 0}
