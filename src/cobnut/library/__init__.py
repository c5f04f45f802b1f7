"""How to compile calls of Python's, NumPy's and SciPy's functions.

An `overload` builds IR from traced values; a `substitute` is written in the compiled subset.
Neither needs a derivative or any code generation of its own.
"""
