"""A table in each format. Names that users chose stay text in all of them."""
