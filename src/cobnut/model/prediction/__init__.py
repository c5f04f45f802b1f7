"""Draws from the priors, and the lines on other data."""
