"""Probability distributions for `~` lines, compiled functions and plain Python.

Each family is written once. `dist.py`, which is `cn.dist`, lists the names it goes by.
"""
