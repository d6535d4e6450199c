_target_: rcl.data.rand_augment.RandAugment
operations: 2  # for each image, drawn from 14
magnitude: 9
after: ${own_images:crop,crop_flip}  # what comes first
allowed:
  operations: {at_least: 1, at_most: 20}
  magnitude: {at_least: 0, at_most: 30}
  after: [none, flip, crop, crop_flip, flip_rotate, resized_crop]
