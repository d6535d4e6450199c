"""The features of frozen backbones, and their cache on disk."""
