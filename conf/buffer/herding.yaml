_target_: rcl.buffers.herding.Herding
