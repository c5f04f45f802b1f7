"""What the methods return: fits, estimates, diagnostics, tables and files."""
