"""Measure every gap, and write the table in docs/references.md."""

from benchmarks.references.table import PAGE, page_with_table

if __name__ == "__main__":
    PAGE.write_text(page_with_table())
