"""Expressions with named axes: what a model means, before any of it is Python."""
