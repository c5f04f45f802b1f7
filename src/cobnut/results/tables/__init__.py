"""Summaries, and how they print."""
