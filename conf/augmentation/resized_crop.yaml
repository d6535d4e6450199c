_target_: rcl.data.resized_crop.ResizedCrop
scale: [0.08, 1.0]  # the crop's least and greatest share of the area
ratio: [0.75, 1.3333333333333333]  # of its width to its height
padding: 0  # with zeros, before the crop
flip: ${own_images:false,true}
allowed:
  padding: {at_least: 0, at_most: 1024}
