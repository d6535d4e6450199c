"""The commands on a kept model. Their help and their usage errors need no torch."""
