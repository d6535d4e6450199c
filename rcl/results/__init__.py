"""Run records and their views. Nothing here needs torch."""
