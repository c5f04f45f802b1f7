"""IR to IR transformations. `pipeline.py` gives their order."""
