"""The LightningModule, the task loop and checkpoints."""
