"""Views of a run's events: the terminal, Weights & Biases and Lightning's loggers."""
