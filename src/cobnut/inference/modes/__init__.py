"""Modes and their curvature: maximum likelihood, MAP, the quadratic approximation and least squares."""
