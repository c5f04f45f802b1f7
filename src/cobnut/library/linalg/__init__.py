"""Dense linear algebra, under NumPy's names and SciPy's."""
