_target_: rcl.buffers.balanced.TaskBalanced
