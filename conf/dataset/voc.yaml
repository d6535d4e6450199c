# @package _global_
dataset:
  _target_: rcl.data.detection.stream.voc
  traits:
    reads: annotations
    labels: multi_label
    classes: 20
    splits: {equal: B0-C4, half: B10-C2}  # other names for dataset.tasks
    backbones: {paper: tresnet_m, quick: timm}
  path: null  # your own annotations. null: the published set, under data_root
  tasks: B0-C4  # or B10-C2, a count, or each task's classes
  class_order: by_name
  overlap: true  # false: an image joins one of its tasks, and not all
  scored: with_seen_class  # or all test images, at every step
  image_size: 224
  fit: ${own_images:halfway,stretch}  # or fill, pad or crop
  group_copies: ${own_images:true,false}
  exclude_classes: null
  min_images: null
  test_share: 0.2  # where the files give no test split
  val_share: "${own_images:null,${by:${split},{test:0.0,val:0.1}}}"

buffer:
  size: 1000
threshold: 0.8
epochs: 20
batch_size: 64
optimizer: adamw
lr: 4e-5
weight_decay: 1e-4
schedule: cosine
warmup_epochs: 4
augmentation: rand_augment
