"""Formulas on data: their variables, computed by the same tree as `~` lines, and their design."""
