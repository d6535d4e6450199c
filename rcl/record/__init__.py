"""A run's folder, identity, provenance and events. Nothing here needs torch."""
