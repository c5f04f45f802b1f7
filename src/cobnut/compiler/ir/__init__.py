"""The typed, structured intermediate representation. `nodes.py` lists its operations."""
