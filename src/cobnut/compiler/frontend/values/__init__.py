"""What stands for Python's objects while they depend on parameters."""
