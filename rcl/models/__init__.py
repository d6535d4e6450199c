"""Backbones, heads, the network that joins them, and the frozen teacher."""
