# @package _global_
dataset:
  _target_: rcl.data.xray.stream.nih
  traits:
    labels: multi_label
    classes: 14
    backbones: {paper: densenet121, quick: timm}
  image_size: 256
  overlap: true  # false: an image joins one of its tasks, and not all
  partial: false  # true: use the images that are present
  split_indices: null  # the folder with the paper's own splits. null: seed draws them
  one_per_patient: true
  official_test: false  # true: the publisher's own test set
  keep_normal: false  # true: images without a finding take part too
  allowed:
    image_size: {at_least: 32, at_most: 1024}

buffer:
  size: 0.03
epochs: 10
batch_size: 32
optimizer: adam
keep_optimizer: true
lr: 5e-4
augmentation: flip_rotate
bootstrap: 1000
