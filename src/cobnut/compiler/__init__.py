"""Python in, differentiated machine code out. Knows nothing of statistics."""
