_target_: lightning.pytorch.callbacks.EarlyStopping
monitor: loss
patience: 2
min_delta: 0.01
