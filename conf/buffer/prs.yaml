_target_: rcl.buffers.partitioning.PartitioningReservoir
rho: -0.03  # 0: an equal share per class. 1: the stream's own shares
allowed:
  rho: {at_least: -1, at_most: 1}
