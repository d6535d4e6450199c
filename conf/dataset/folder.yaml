# @package _global_
defaults:
  - override /imbalance_ratio: natural

dataset:
  _target_: rcl.data.own.stream.folder
  traits:
    reads: folder
    continues: true
    labels: null  # this and the number of classes come from the files
    classes: null
    backbones: {paper: timm, quick: timm}
  path: null
  tasks: null  # a count, or each task's classes: [[cat,dog],[fox]]. null: one task
  class_order: null  # by_name. null: from the most to the least frequent class
  class_order_seed: null  # instead, a random order
  image_size: 224
  channels: 3  # 1: grey, in a third of the space
  # Into a square. halfway: stretched by the root of its aspect ratio, and then as fill.
  fit: halfway  # or fill with the colour of its border, pad with black, crop, or stretch
  # For grey images of more than 8 bits. With neither, a file's window or the training images' range.
  window: null  # center and width: [40,400]
  percentiles: null  # of each image, those that become black and white: [0.5,99.5]
  exclude_classes: null  # a list of names
  min_images: null  # a class with fewer is left out
  test_share: 0.2  # of each class, where that split is not given
  val_share: null  # null: 0.1 if the run uses validation images, and else none
  dicom_patients: true  # a DICOM file's patient never spans two splits
  group_copies: true  # a picture and its copies are in one split, and train once

buffer:
  size: 200
epochs: 10
batch_size: 32
optimizer: adam
# Chosen on split=val for the default ResNet-18. A head alone takes a higher learning rate.
lr: "${by:${oc.select:backbone.frozen,false},{false:3e-3,true:2e-2}}"
schedule: cosine
augmentation: none
