"""From arguments to a checked config to objects. Only this package and the commands know Hydra."""
