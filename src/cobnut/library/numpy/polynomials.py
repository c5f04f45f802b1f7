"""Polynomials and their series, in the compiled subset."""

from typing import Any

import numpy as np

from cobnut.compiler.frontend.registry import substitute, substitute_method
from cobnut.library.arguments import require_vectors


@substitute("numpy.polyval")
def _polyval(p: Any, x: Any) -> Any:
    total = np.zeros(np.shape(x))
    for coefficient in list(p):
        total = total * np.asarray(x) + coefficient
    return total


@substitute("numpy.polynomial.polynomial.polyval")
def _polyval_ascending(x: Any, c: Any) -> Any:
    coefficients = np.atleast_1d(c)
    require_vectors("polyval", coefficients)
    return _polyval(coefficients[::-1], x)


@substitute("numpy.polyfit")
def _polyfit(x: Any, y: Any, deg: int, *, w: Any = None) -> Any:
    require_vectors("polyfit", x, y)
    weights = np.ones(len(x)) if w is None else np.asarray(w)
    design = np.vander(np.asarray(x, dtype=float), deg + 1) * weights[:, None]
    lengths = np.linalg.norm(design, axis=0)
    return np.linalg.pinv(design / lengths, len(x) * 2.0**-52) @ (weights * np.asarray(y)) / lengths


class _Polynomial:
    def __init__(self, coefficients: Any) -> None:
        self.coeffs = self.c = np.asarray(coefficients)

    def __call__(self, x: Any) -> Any:
        return np.polyval(self.coeffs, x)


substitute("numpy.poly1d")(lambda c_or_r: _Polynomial(c_or_r))
substitute_method("numpy.poly1d", "__call__")(_Polynomial.__call__)


def _series(x: Any, coefficients: Any, following: Any) -> Any:
    """A sum of polynomials that start with 1 and x, and go on by `following(k, x, current, previous)`."""
    require_vectors("a series", coefficients)
    x = np.asarray(x, dtype=float)
    previous, current, total = 1.0, x, coefficients[0] + np.zeros(np.shape(x))
    for k, coefficient in enumerate(list(coefficients[1:]), 1):
        total = total + coefficient * current
        previous, current = current, following(k, x, current, previous)
    return total


@substitute("numpy.polynomial.legendre.legval")
def _legendre_series(x: Any, c: Any) -> Any:
    return _series(x, c, lambda k, x, current, previous: ((2 * k + 1) * x * current - k * previous) / (k + 1))


@substitute("numpy.polynomial.chebyshev.chebval")
def _chebyshev_series(x: Any, c: Any) -> Any:
    return _series(x, c, lambda k, x, current, previous: 2 * x * current - previous)
