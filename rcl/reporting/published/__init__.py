"""Figures that papers printed. None of them was measured with rcl."""
