"""The checks that `make gpu-check` runs. Each raises, or returns what it found."""
