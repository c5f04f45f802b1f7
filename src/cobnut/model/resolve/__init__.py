"""Statements and data to a tree: what each name is, and which axes meet."""
