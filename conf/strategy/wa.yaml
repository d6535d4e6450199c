_target_: rcl.strategies.wa.WeightAligning
supports:
  single_label: [herding, class_balanced]
traits: {own_head: true, draws: false}
temperature: 2.0
lws: false  # true: a second stage of learnable weight scaling
lws_epochs: 30
lws_lr: 0.1
lws_alone_up_to: 0  # a later task with at most so many images per class gets that stage alone
allowed:
  temperature: {above: 0}
  lws_epochs: {at_least: 1}
  lws_lr: {above: 0}
