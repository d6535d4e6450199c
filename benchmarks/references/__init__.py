"""Each method against the numbers that its reference gave: python -m benchmarks.references"""
