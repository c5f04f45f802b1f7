"""Traced functions as arguments: for solvers, and for operations with derivative rules of their own."""
