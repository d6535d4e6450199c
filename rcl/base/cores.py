"""How many cores a job may use."""

import os


def usable_cores() -> int:
    """Within the limits of a container, a scheduler and OMP_NUM_THREADS."""
    from joblib import cpu_count  # it brings NumPy, which checking a sweep does without

    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else cpu_count(only_physical_cores=True)
