"""Speed measurements. They run from the repository's root, as `python -m benchmarks.NAME`."""
