_target_: hydra_plugins.rcl_sweeper.CheckedSweeper
max_batch_size: null
params: null
