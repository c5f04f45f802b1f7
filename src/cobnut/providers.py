"""Fills the compiler's registry. Importing a module of the library registers its entries."""

# ruff: noqa: F401

from cobnut.compiler.frontend.registry import provider_for, provider_on_demand


@provider_for("numpy")
def _core() -> None:
    from cobnut.library import external, intrinsics
    from cobnut.library.numpy import construction, elementwise, reductions, shapes
    from cobnut.library.python import builtins, printing


@provider_on_demand
def _common() -> None:
    from cobnut.library.numpy import products, statistics
    from cobnut.library.scipy import special


@provider_on_demand
def _rest() -> None:
    from cobnut.library.linalg import functions, singular_vectors
    from cobnut.library.numpy import grids, mapping, ordering, polynomials, shorthands
    from cobnut.library.python import lists
    from cobnut.library.scipy import samples, signals


@provider_on_demand
def _complexes() -> None:
    from cobnut.library.complexes import arrays, eigenvalues, elementwise, fourier, hermitian, linalg, special


@provider_on_demand
def _subclasses() -> None:
    from cobnut.library.numpy import subclasses


@provider_for("pandas")
def _pandas() -> None:
    from cobnut.library.pandas import frames, methods, windows


@provider_for("polars")
def _polars() -> None:
    from cobnut.library.pandas import methods


@provider_for("scipy.integrate")
def _integrals() -> None:
    from cobnut.library.scipy import quadrature
    from cobnut.ode import scipy_ode, scipy_solvers


@provider_for("scipy.interpolate")
def _interpolators() -> None:
    from cobnut.library.scipy import interpolation, scattered


@provider_for("scipy.ndimage")
def _images() -> None:
    provider_on_demand(_resampling)


def _resampling() -> None:
    from cobnut.library.scipy import resampling


@provider_for("scipy.optimize")
def _roots() -> None:
    from cobnut.library.scipy import roots

    provider_on_demand(_minima)


def _minima() -> None:
    from cobnut.library.scipy import minima


@provider_for("scipy.spatial.transform")
def _rotations() -> None:
    from cobnut.library.scipy import rotations


@provider_for("scipy.sparse")
def _sparse() -> None:
    provider_on_demand(_sparse_matrices)


def _sparse_matrices() -> None:
    from cobnut.library.scipy import sparse


@provider_for("scipy.special")
def _special() -> None:
    provider_on_demand(_orthogonal)


def _orthogonal() -> None:
    from cobnut.library.scipy import orthogonal


@provider_for("scipy.stats")
def _distributions() -> None:
    from cobnut.distributions import scipy_stats
