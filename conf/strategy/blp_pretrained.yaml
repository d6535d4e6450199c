# @package _global_
# BLP for a pretrained backbone, whose adapted copy corrects the frozen answer.
defaults:
  - blp@strategy
  - _self_
  - override /backbone: timm

strategy:
  _target_: rcl.strategies.blp_pretrained.PretrainedPropagation
  supports:
    single_label: [herding, class_balanced, task_balanced, reservoir]
    multi_label: [task_balanced, class_balanced, reservoir, prs]
  imprint: true
  adapted_share: 0.25

# Source: split=val on HAM10000 and on a long-tailed folder, with ViT-Tiny and ResNet-18.
epochs: 4
optimizer: adam
lr: 2e-4
schedule: cosine
warmup_epochs: 0.5
augmentation: mild_crop
old_thresholds: carried  # the frozen scores of an old class move as more images come
