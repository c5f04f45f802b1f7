"""Differential equations inside a density. All of it is in the compiled subset."""
