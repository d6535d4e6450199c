"""Each module trains one `Case` in its own way."""
