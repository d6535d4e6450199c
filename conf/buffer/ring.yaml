_target_: rcl.buffers.ring.Ring
