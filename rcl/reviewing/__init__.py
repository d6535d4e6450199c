"""Show a person a model's mistakes, its doubtful training labels, and what to label next."""
