"""Laplace's method: a multilevel model's effects integrated out, and the peak of what is left."""
