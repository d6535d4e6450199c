"""Keep a user's text from becoming a formula when a spreadsheet opens a CSV file."""

FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(cell: str) -> str:
    """The apostrophe is how a spreadsheet is told that this is text."""
    return f"'{cell}" if cell.lstrip().startswith(FORMULA_STARTS) else cell
