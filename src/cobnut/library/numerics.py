"""Interpolation, differences, quadrature on grids, polynomials and distances, in the compiled subset."""

from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute


@substitute("numpy.interp")
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = np.asarray(x), np.asarray(xp), np.asarray(fp, dtype=float)
    if xp.ndim != 1 or len(xp) != len(fp):
        raise ValueError("np.interp needs xp and fp to be vectors of the same length")
    low = np.clip(np.searchsorted(xp, x, side="right") - 1, 0, max(len(xp) - 2, 0))
    high = np.minimum(low + 1, len(xp) - 1)
    inside = fp[low] + (x - xp[low]) / (xp[high] - xp[low]) * (fp[high] - fp[low])
    beyond = np.where(x < xp[0], fp[0] if left is None else left, fp[-1] if right is None else right)
    return np.where((x < xp[0]) | (x > xp[-1]), beyond, np.where(x == xp[-1], fp[-1], inside))


def _edge(a: Any, values: Any, axis: int) -> Any:
    values = np.asarray(values)
    return np.moveaxis(values, axis, -1) if values.ndim else np.broadcast_to(values, (*a.shape[:-1], 1))


@substitute("numpy.diff")
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = np.moveaxis(a, axis, -1)
    if prepend is not None:
        a = np.concatenate([_edge(a, prepend, axis), a], axis=-1)
    if append is not None:
        a = np.concatenate([a, _edge(a, append, axis)], axis=-1)
    for _ in range(n):
        a = a[..., 1:] != a[..., :-1] if a.dtype == bool else a[..., 1:] - a[..., :-1]
    return np.moveaxis(a, -1, axis)


@substitute("numpy.gradient")
def _gradient(f: Any, spacing: Any = 1.0) -> Any:
    if np.ndim(f) != 1:
        raise CompileError(
            "`np.gradient` takes only a vector in compiled code.", "Use `np.diff` along each axis."
        )
    widths = np.diff(spacing) if np.ndim(spacing) else np.full(len(f) - 1, spacing)
    slopes = np.diff(f) / widths
    inner = (slopes[1:] * widths[:-1] + slopes[:-1] * widths[1:]) / (widths[:-1] + widths[1:])
    return np.concatenate([slopes[:1], inner, slopes[-1:]])


def _last_axis(y: Any, x: Any, dx: Any, axis: int) -> tuple[Any, Any]:
    """The values with the axis moved last, and the widths of their intervals."""
    y = np.moveaxis(y, axis, -1)
    if x is None:
        return y, np.full(max(y.shape[-1] - 1, 0), dx)
    return y, np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))


@substitute("numpy.trapezoid", "numpy.trapz", "scipy.integrate.trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, widths = _last_axis(y, x, dx, axis)
    return np.sum(0.5 * widths * (y[..., 1:] + y[..., :-1]), axis=-1)


@substitute("scipy.integrate.cumulative_trapezoid")
def _cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Any:
    y, widths = _last_axis(y, x, dx, axis)
    totals = np.cumsum(0.5 * widths * (y[..., 1:] + y[..., :-1]), axis=-1)
    if initial is not None:
        if initial != 0:
            raise ValueError("`initial` must be None or 0")
        totals = np.concatenate([_edge(totals, 0.0, axis), totals], axis=-1)
    return np.moveaxis(totals, -1, axis)


@substitute("scipy.integrate.simpson")
def _simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    """A parabola for each pair of intervals; one left over takes that of the last three points."""
    y, widths = _last_axis(y, x, dx, axis)
    n = y.shape[-1]
    if n < 3:
        return np.sum(0.5 * widths * (y[..., 1:] + y[..., :-1]), axis=-1)
    end = n - 1 - (n - 1) % 2
    a, b = widths[..., 0:end:2], widths[..., 1:end:2]
    weighted = (
        (2 - b / a) * y[..., 0:end:2]
        + (a + b) ** 2 / (a * b) * y[..., 1:end:2]
        + (2 - a / b) * y[..., 2 : end + 1 : 2]
    )
    total = np.sum((a + b) / 6 * weighted, axis=-1)
    if n % 2:
        return total
    a, b = widths[..., -2], widths[..., -1]
    return total + b / 6 * (
        (2 * b + 3 * a) / (a + b) * y[..., -1]
        + (b + 3 * a) / a * y[..., -2]
        - b * b / (a * (a + b)) * y[..., -3]
    )


@substitute("numpy.polyval")
def _polyval(p: Any, x: Any) -> Any:
    total = np.zeros(np.shape(x))
    for coefficient in list(p):
        total = total * np.asarray(x) + coefficient
    return total


@substitute("numpy.polynomial.polynomial.polyval")
def _polyval_ascending(x: Any, c: Any) -> Any:
    return _polyval(np.asarray(c)[::-1], x)


@substitute("numpy.convolve")
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    signal, weights = np.atleast_1d(a), np.atleast_1d(v)
    if len(weights) > len(signal):
        signal, weights = weights, signal
    n, m = len(signal), len(weights)
    start, length = {"full": (0, n + m - 1), "same": ((m - 1) // 2, n), "valid": (m - 1, n - m + 1)}[mode]
    padded = np.concatenate([np.zeros(m - 1), signal, np.zeros(m - 1)])
    return np.array([padded[k : k + m] @ weights[::-1] for k in range(start, start + length)])


@substitute("numpy.correlate")
def _correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    return _convolve(a, np.flip(v), mode) if len(a) >= len(v) else _convolve(v, np.flip(a), mode)[::-1]


@substitute("numpy.piecewise")
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    """Each function is given all of x, not its own piece, so it must act on each element alone."""
    x = np.asarray(x)
    conditions = [condlist] if np.ndim(condlist) <= x.ndim else condlist
    pieces = [f(x, *args, **kw) if callable(f) else f for f in funclist]
    result = np.zeros(x.shape) + (pieces[-1] if len(pieces) > len(conditions) else 0)
    for condition, piece in zip(conditions, pieces, strict=False):
        result = np.where(condition, piece, result)
    return np.asarray(result).astype(x.dtype)


@substitute("numpy.isclose")
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b) | np.equal(a, b)


@substitute("numpy.allclose")
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return np.all(_isclose(a, b, rtol, atol))


@substitute("math.isclose")
def _math_isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    return a == b or (np.isfinite(a - b) and abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


@substitute("numpy.array_equal")
def _array_equal(a1: Any, a2: Any) -> Any:
    return np.shape(a1) == np.shape(a2) and np.all(np.equal(a1, a2))


@substitute("numpy.cov")
def _cov(m: Any, *, rowvar: bool = True, ddof: Any = 1) -> Any:
    variables = np.atleast_2d(m) if rowvar or np.ndim(m) == 1 else np.transpose(m)
    centred = variables - np.mean(variables, axis=1, keepdims=True)
    return np.squeeze(centred @ centred.T / (centred.shape[1] - ddof))


@substitute("numpy.apply_along_axis")
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    rows = np.moveaxis(arr, axis, -1)
    results = np.array([func1d(row, *args, **kwargs) for row in rows.reshape(-1, rows.shape[-1])])
    extra = list(range(results.ndim - 1))
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    return np.moveaxis(results, [rows.ndim - 1 + k for k in extra], [axis % rows.ndim + k for k in extra])


@substitute("scipy.spatial.distance.cdist")
def _cdist(XA: Any, XB: Any, metric: str = "euclidean") -> Any:
    gaps = np.asarray(XA)[:, None, :] - np.asarray(XB)
    if metric == "cityblock":
        return np.sum(np.abs(gaps), axis=-1)
    if metric not in ("euclidean", "sqeuclidean"):
        raise CompileError(f"The {metric!r} distance cannot be compiled.", "Write it out with NumPy.")
    squares = np.sum(gaps**2, axis=-1)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


def _nanvar(a: Any, axis: Any, ddof: Any) -> Any:
    a = np.asarray(a, dtype=float)
    counts = np.sum(~np.isnan(a), axis=axis, keepdims=True)
    gaps = np.where(np.isnan(a), 0.0, a - np.nansum(a, axis=axis, keepdims=True) / counts)
    return np.sum(gaps**2, axis=axis) / (np.sum(counts, axis=axis) - ddof)


substitute("numpy.nanvar")(lambda a, axis=None, *, ddof=0: _nanvar(a, axis, ddof))
substitute("numpy.nanstd")(lambda a, axis=None, *, ddof=0: np.sqrt(_nanvar(a, axis, ddof)))
substitute("numpy.diag_indices_from")(lambda arr: np.diag_indices(len(arr), np.ndim(arr)))
substitute("numpy.tril_indices_from")(lambda arr, k=0: np.tril_indices(len(arr), k, arr.shape[1]))
substitute("numpy.triu_indices_from")(lambda arr, k=0: np.triu_indices(len(arr), k, arr.shape[1]))
