_target_: rcl.buffers.balanced.ClassBalanced
