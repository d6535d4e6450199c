"""The figures. Each is drawn only where the records hold what it needs."""
