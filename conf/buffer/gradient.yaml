_target_: rcl.buffers.gradient.GradientDiversity
comparisons: 32  # stored images whose gradients a candidate meets
allowed:
  comparisons: {at_least: 1, at_most: 1000}
