"""Loading and running machine code, and what that code calls back into."""
