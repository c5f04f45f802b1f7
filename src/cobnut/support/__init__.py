"""Small numerical tools that every other package may use."""
