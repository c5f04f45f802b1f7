"""What stands for Python's objects while they depend on parameters, and the operations on them."""
