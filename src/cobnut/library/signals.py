"""Filters, histograms and series of polynomials, in the compiled subset."""

from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute, substitute_method


def _require_vectors(name: str, *signals: Any) -> None:
    if [np.ndim(signal) for signal in signals] != [1] * len(signals):
        raise CompileError(
            f"`{name}` takes only vectors in compiled code.", "Wrap the call in `cn.external`."
        )


@substitute("scipy.signal.convolve", "scipy.signal.fftconvolve", "scipy.signal.oaconvolve")
def _convolve(in1: Any, in2: Any, mode: str = "full") -> Any:
    _require_vectors("convolve", in1, in2)
    if mode != "same":
        return np.convolve(in1, in2, mode)  # type: ignore[call-overload]
    start = (len(in2) - 1) // 2
    return np.convolve(in1, in2)[start : start + len(in1)]


@substitute("scipy.signal.lfilter")
def _lfilter(b: Any, a: Any, x: Any) -> Any:
    _require_vectors("lfilter", x)
    a = np.atleast_1d(np.asarray(a, dtype=float))
    driven, order = np.convolve(x, b)[: len(x)] / a[0], len(a) - 1
    if order == 0:
        return driven
    feedback, y = a[:0:-1] / a[0], np.zeros(order + len(x))
    for i in range(len(x)):
        y[order + i] = driven[i] - feedback @ y[i : order + i]
    return y[order:]


@substitute("scipy.ndimage.gaussian_filter1d", "scipy.ndimage.gaussian_filter")
def _gaussian_filter(
    input: Any, sigma: Any, *, mode: str = "reflect", cval: Any = 0.0, truncate: Any = 4.0
) -> Any:
    """The width may depend on parameters, so the window's length is known only at run time."""
    _require_vectors("gaussian_filter", input)
    signal, n, radius = np.asarray(input, dtype=float), len(input), int(truncate * sigma + 0.5)
    total, weights = np.zeros(n), 0.0
    for shift in range(-radius, radius + 1):
        weight = np.exp(-0.5 * (shift / sigma) ** 2)
        total += weight * _extended(signal, np.arange(n) + shift, mode, cval)
        weights += weight
    return total / weights


def _extended(signal: Any, at: Any, mode: str, cval: Any) -> Any:
    n = len(signal)
    if mode == "wrap":
        return signal[at % n]
    if mode in ("reflect", "mirror"):
        period = 2 * n if mode == "reflect" else max(2 * n - 2, 1)
        return signal[np.minimum(at % period, period - int(mode == "reflect") - at % period)]
    if mode not in ("nearest", "constant"):
        raise ValueError("boundary mode not supported")
    nearest = signal[np.clip(at, 0, n - 1)]
    return nearest if mode == "nearest" else np.where((at < 0) | (at >= n), cval, nearest)


@substitute("numpy.histogram")
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    a = np.ravel(a)
    if np.ndim(bins):
        edges = np.asarray(bins)
    else:
        low, high = (np.min(a), np.max(a)) if range is None else range
        edges = np.linspace(low, high, bins + 1)
    places = np.clip(np.searchsorted(edges, a, side="right") - 1, 0, len(edges) - 2)
    amounts = np.where((a >= edges[0]) & (a <= edges[-1]), 1 if weights is None else np.ravel(weights), 0)
    counts = np.zeros(len(edges) - 1, dtype=amounts.dtype)
    np.add.at(counts, places, amounts)
    return counts / np.diff(edges) / np.sum(counts) if density else counts, edges


class _Polynomial:
    def __init__(self, coefficients: Any) -> None:
        self.coeffs = self.c = np.asarray(coefficients)

    def __call__(self, x: Any) -> Any:
        return np.polyval(self.coeffs, x)


substitute("numpy.poly1d")(lambda c_or_r: _Polynomial(c_or_r))
substitute_method("numpy.poly1d", "__call__")(_Polynomial.__call__)


def _series(x: Any, coefficients: Any, following: Any) -> Any:
    """A sum of polynomials that start with 1 and x, and go on by `following(k, x, current, previous)`."""
    _require_vectors("a series", coefficients)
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
