_target_: rcl.buffers.reservoir.Reservoir
once: false  # true: offer each image once, when its task ends, instead of at every step
