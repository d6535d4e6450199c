# @package _global_
defaults:
  - voc
  - _self_

dataset:
  _target_: rcl.data.detection.stream.coco
  traits: {classes: 80, splits: {equal: B0-C10, half: B40-C10}}
  tasks: B0-C10  # or B40-C10, a count, or each task's classes
  year: ${own_images:null,2014}  # null: the one that the folder has
  unannotated: null  # such images are left out. negative: they are background, and show no class
  image_root: null  # where the file names start, if not beside the annotations

lr: 1e-4
first_task:
  lr: 4e-5
