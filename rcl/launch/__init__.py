"""Jobs and sweeps: workers, GPU slots, Slurm and a sweep's progress."""
