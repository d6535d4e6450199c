# @package _global_
defaults:
  - override /backbone: timm

backbone:
  model: vit_tiny_patch16_224.augreg_in21k_ft_in1k
optimizer: adam
lr: 1e-3

strategy:
  _target_: task_lora.TaskLoRA
  supports:
    single_label: [class_balanced, herding, reservoir]
  traits: {own_head: true, continues: true}
  rank: 4
  layers: [q, v]
  head_lr: 0.01
  allowed:
    rank: {at_least: 1}
