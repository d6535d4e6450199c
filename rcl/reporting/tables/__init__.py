"""The tables, as data that any format can render."""
