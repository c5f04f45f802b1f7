"""Terms to Python, with the checks that need the values of the data."""
