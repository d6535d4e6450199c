# @package _global_
dataset:
  _target_: rcl.data.xray.stream.chest_xray
  traits:
    labels: multi_label
    classes: 19
    backbones: {paper: densenet121, quick: timm}
  image_size: 256
  overlap: true  # false: an image joins one of its tasks, and not all
  partial: false  # true: use the images that are present
  split_indices: null  # the folder with the paper's own splits. null: seed draws them
  one_per_patient: true
  official_test: false  # true: the publisher's own test set
  keep_normal: false  # true: images without a finding take part too
  uncertain: negative  # CheXpert's -1
  nih_batch_share: 0.66  # of batch_size, rounded up: 32 of 48
  allowed:
    image_size: {at_least: 32, at_most: 1024}
    uncertain: [negative, positive, unknown]
    nih_batch_share: {above: 0, at_most: 1}

buffer:
  size: 0.03
epochs: 10
batch_size: 48
optimizer: adam
keep_optimizer: true
lr: 5e-4
augmentation: flip_rotate
bootstrap: 1000
