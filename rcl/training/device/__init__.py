"""The device, its precision and random state, and CUDA graphs."""
