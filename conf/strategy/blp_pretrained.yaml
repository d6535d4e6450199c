# @package _global_
defaults:
  - override /backbone: timm

strategy:
  _target_: rcl.strategies.blp_pretrained.PretrainedPropagation
  supports:
    single_label: [herding, class_balanced, task_balanced, reservoir]
    multi_label: [task_balanced, class_balanced, reservoir, prs]
  traits: {own_head: true, continues: true}
  classifier: ${by_labels:discriminant,linear}
  propagate: true
  imprint: ${by_labels:null,true}
  absence: ${by_labels:null,0.15}
  adapted_share: 0.25  # of the scores. The rest is the frozen backbone's
  allowed:
    classifier: [discriminant, cosine, linear]
    adapted_share: {at_least: 0, at_most: 1}

# Source: split=val on HAM10000 and on a long-tailed folder, with ViT-Tiny and ResNet-18.
epochs: 4
optimizer: adam
lr: 2e-4
schedule: cosine
warmup_epochs: 0.5
augmentation: mild_crop
old_thresholds: carried  # the frozen scores of an old class move as more images come
