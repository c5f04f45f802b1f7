"""Probability distributions for `~` lines, compiled functions and plain Python.

Each family is written once. `spellings.py` lists the names it goes by, and makes `cn.dist` of them.
"""
