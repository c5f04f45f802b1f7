"""How to compile calls of Python's, NumPy's and SciPy's functions.

An `overload` builds IR from traced values; a `substitute` is written in the compiled subset.
Neither needs a derivative or any code generation of its own.
"""

_CORE = (
    "numpy.elementwise", "scipy.special", "numpy.reductions", "numpy.construction", "numpy.shapes",
    "numpy.products", "linalg.functions", "numpy.ordering", "numpy.statistics", "numpy.grids",
    "numpy.polynomials", "scipy.signals", "numpy.mapping", "python.builtins", "python.printing",
    "intrinsics", "external",
)  # fmt: skip

# Once the user's program has imported the key, the front end loads these modules.
PROVIDERS: dict[str, tuple[str, ...]] = {
    "numpy": tuple(f"cobnut.library.{name}" for name in _CORE),
    "pandas": ("cobnut.library.pandas.methods",),
    "polars": ("cobnut.library.pandas.methods",),
    "scipy.integrate": ("cobnut.ode.scipy_solvers", "cobnut.library.scipy.quadrature"),
    "scipy.interpolate": ("cobnut.library.scipy.interpolation",),
    "scipy.optimize": ("cobnut.library.scipy.roots",),
    "scipy.stats": ("cobnut.distributions.scipy_stats",),
}
