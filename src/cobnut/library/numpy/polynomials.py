"""Polynomials and their series, in the compiled subset."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import substitute, substitute_method
from cobnut.library.arguments import require_vectors
from cobnut.library.signatures import Numeric, Vector


@substitute("numpy.polyval")
def _polyval(p: np.ndarray, x: Numeric) -> np.ndarray:
    total = np.zeros(np.shape(x))
    for coefficient in list(p):
        total = total * np.asarray(x) + coefficient
    return total


@substitute("numpy.polynomial.polynomial.polyval")
def _polyval_ascending(x: Numeric, c: Numeric) -> np.ndarray:
    coefficients = np.atleast_1d(c)
    require_vectors("polyval", coefficients)
    return _polyval(coefficients[::-1], x)


@substitute("numpy.polyfit")
def _polyfit(x: np.ndarray, y: Numeric, deg: int, *, w: Numeric | None = None) -> np.ndarray:
    require_vectors("polyfit", x, y)
    weights = np.ones(len(x)) if w is None else np.asarray(w)
    design = np.vander(np.asarray(x, dtype=float), deg + 1) * weights[:, None]
    lengths = np.linalg.norm(design, axis=0)
    return np.linalg.pinv(design / lengths, len(x) * 2.0**-52) @ (weights * np.asarray(y)) / lengths


class _Polynomial(StandIn):
    def __init__(self, c_or_r: Numeric) -> None:
        self.coeffs = self.c = np.asarray(c_or_r)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.polyval(self.coeffs, x)


substitute("numpy.poly1d")(_Polynomial)
substitute_method("numpy.poly1d", "__call__")(_Polynomial.__call__)


def _series(x: Numeric, coefficients: Vector, following: Callable[..., Vector]) -> Numeric:
    """A sum of polynomials that start with 1 and x, and go on by `following(k, x, current, previous)`."""
    require_vectors("a series", coefficients)
    x = np.asarray(x, dtype=float)
    previous: Numeric = 1.0
    current, total = x, coefficients[0] + np.zeros(np.shape(x))
    for k, coefficient in enumerate(list(coefficients[1:]), 1):
        total = total + coefficient * current
        previous, current = current, following(k, x, current, previous)
    return total


@substitute("numpy.polynomial.legendre.legval")
def _legendre_series(x: Numeric, c: Vector) -> Numeric:
    return _series(x, c, lambda k, x, current, previous: ((2 * k + 1) * x * current - k * previous) / (k + 1))


@substitute("numpy.polynomial.chebyshev.chebval")
def _chebyshev_series(x: Numeric, c: Vector) -> Numeric:
    return _series(x, c, lambda k, x, current, previous: 2 * x * current - previous)


@substitute("numpy.polyder")
def _polyder(p: Vector, m: int = 1) -> Vector:
    require_vectors("polyder", p)
    p = np.asarray(p)
    for _ in list(range(m)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


class _Series(StandIn):
    """One of the classes of `numpy.polynomial`. `evaluate` sums its series."""

    def __init__(self, evaluate: Callable[..., Numeric], coef: Vector, domain: Vector | None = None) -> None:
        self._evaluate, self.coef, self._domain = evaluate, np.array(coef, dtype=float, ndmin=1), domain

    def __call__(self, arg: Numeric) -> Numeric:
        if self._domain is not None:
            low, high = self._domain
            arg = (2 * np.asarray(arg) - (low + high)) / (high - low)
        return self._evaluate(arg, self.coef)


def _register_series(name: str, evaluate: Callable[..., Numeric]) -> None:
    def call_on_data(series: Any, arg: Numeric) -> Numeric:
        offset, scale = series.mapparms()
        return evaluate(offset + scale * np.asarray(arg), series.coef)

    substitute(f"numpy.polynomial.{name}")(lambda coef, domain=None: _Series(evaluate, coef, domain))
    substitute_method(f"numpy.polynomial.{name}", "__call__")(call_on_data)


_register_series("Polynomial", _polyval_ascending)
_register_series("Legendre", _legendre_series)
_register_series("Chebyshev", _chebyshev_series)
