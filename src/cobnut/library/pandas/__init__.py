"""The columns and frames of pandas and polars."""
