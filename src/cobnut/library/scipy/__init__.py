"""SciPy's special functions, interpolators, integrals, roots and filters."""
