"""The typed, structured intermediate representation. `table.py` describes its operations."""
