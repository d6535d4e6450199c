"""The closed-form core: moments, one ridge solver, and the linear readout that they fit."""
