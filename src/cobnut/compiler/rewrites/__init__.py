"""Passes that look at the data, or reorder a sum, to leave less work in each evaluation."""
