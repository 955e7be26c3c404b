"""Figures, each a function `(axes, selection) -> Drawing`."""
