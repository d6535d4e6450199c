"""Use a trained model on image files."""
