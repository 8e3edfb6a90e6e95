"""From stored probabilities to scores and intervals. Reading stored results needs no torch."""

from oxl.analysis.grid import Cell, Grid

__all__ = ["Cell", "Grid"]
