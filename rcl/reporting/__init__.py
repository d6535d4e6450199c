"""From run records and job lists to tables, figures and a page."""

from rcl.reporting.assembly import Report, read_tables, write_report

__all__ = ["Report", "read_tables", "write_report"]
