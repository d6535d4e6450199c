"""Linear classifiers in closed form, from sums and moments that any order of tasks gives alike."""
