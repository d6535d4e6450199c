# Any timm model: backbone=timm backbone.model=vit_small_patch16_224, or hf-hub:OWNER/NAME
architecture: timm
model: resnet18.a1_in1k
pretrained: true  # from the Hugging Face hub, or its cache
weights: null  # a local file instead
frozen: false
allowed:
  architecture: [timm]
