"""Files, errors, state, seeds, validation and text, which every other package builds on."""
