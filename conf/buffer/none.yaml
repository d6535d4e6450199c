_target_: rcl.buffers.policy.Policy
