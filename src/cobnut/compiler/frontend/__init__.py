"""Python to IR, by partial evaluation: what depends on data alone is computed here and now."""
