"""Running the function's syntax tree, a statement at a time."""
