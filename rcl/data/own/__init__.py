"""A user's own images, from class folders or a label table."""
