"""ImageNet's pixel statistics, by the number of channels. Grey takes the mean of the colours."""

IMAGENET_MEAN, IMAGENET_STD = (
    {3: colours, 1: (sum(colours) / 3,)}
    for colours in [(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)]
)
