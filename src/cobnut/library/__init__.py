"""How to compile calls of Python's, NumPy's and SciPy's functions.

An `overload` builds IR from traced values; a `substitute` is written in the compiled subset.
Neither needs a derivative or any code generation of its own.
"""

_CORE = (
    "elementwise", "special", "reductions", "construction", "shapes", "products", "linalg", "ordering",
    "statistics", "grids", "polynomials", "signals", "mapping", "python", "printing", "intrinsics",
    "external",
)  # fmt: skip

# Once the user's program has imported the key, the front end loads these modules.
PROVIDERS: dict[str, tuple[str, ...]] = {
    "numpy": tuple(f"cobnut.library.{name}" for name in _CORE),
    "pandas": ("cobnut.library.tables", "cobnut.library.frames"),
    "polars": ("cobnut.library.tables",),
    "scipy.integrate": ("cobnut.ode.scipy_solvers", "cobnut.library.quadrature"),
    "scipy.interpolate": ("cobnut.library.interpolation",),
    "scipy.optimize": ("cobnut.library.roots",),
    "scipy.stats": ("cobnut.distributions.scipy_stats",),
}
