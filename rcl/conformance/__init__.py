"""Checks that hold for any strategy, on streams small enough to train in a moment."""
