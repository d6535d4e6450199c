# A vision model in the format of the transformers library, by its name on the hub or its folder.
architecture: transformers
model: facebook/dinov2-small
pretrained: true
frozen: false
min_input_size: 112  # smaller images are enlarged, unless input_size is given
allowed:
  architecture: [transformers]
