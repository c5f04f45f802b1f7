"""Interpolation, differences and quadrature on grids, in the compiled subset."""

from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import is_known
from cobnut.library.signatures import Arrays, Axis, Numeric, Vector


@substitute("numpy.interp")
def _interp(
    x: Numeric,
    xp: Vector,
    fp: Vector,
    left: float | None = None,
    right: float | None = None,
    period: float | None = None,
) -> Numeric:
    x, xp, fp = np.asarray(x), np.asarray(xp), np.asarray(fp, dtype=float)
    if xp.ndim != 1 or len(xp) != len(fp):
        raise ValueError("np.interp needs xp and fp to be vectors of the same length")
    if period is not None:
        span = abs(period)
        order = np.argsort(xp % span)
        knots, values = (xp % span)[order], fp[order]
        return _interp(
            x % span, np.r_[knots[-1] - span, knots, knots[0] + span], np.r_[values[-1], values, values[0]]
        )
    low = np.clip(np.searchsorted(xp, x, side="right") - 1, 0, max(len(xp) - 2, 0))
    high = np.minimum(low + 1, len(xp) - 1)
    inside = fp[low] + (x - xp[low]) / (xp[high] - xp[low]) * (fp[high] - fp[low])
    if not (is_known((xp, fp)) and np.all(np.isfinite(xp) & np.isfinite(fp))):  # as in a table of logs
        limit = np.where(x == xp[low], fp[low], np.where(xp[low] == -np.inf, fp[high], fp[low] + fp[high]))
        inside = np.where(np.isnan(inside) & ~np.isnan(x), limit, inside)
    beyond = np.where(x < xp[0], fp[0] if left is None else left, fp[-1] if right is None else right)
    return np.where((x < xp[0]) | (x > xp[-1]), beyond, np.where(x == xp[-1], fp[-1], inside))


def _edge(a: np.ndarray, values: Numeric, axis: int) -> np.ndarray:
    values = np.asarray(values)
    return np.moveaxis(values, axis, -1) if values.ndim else np.broadcast_to(values, (*a.shape[:-1], 1))


@substitute("numpy.diff")
def _diff(
    a: Vector, n: int = 1, axis: int = -1, prepend: Numeric | None = None, append: Numeric | None = None
) -> Vector:
    if n == 0:
        return a
    a = np.moveaxis(a, axis, -1)
    if prepend is not None:
        a = np.concatenate([_edge(a, prepend, axis), a], axis=-1)
    if append is not None:
        a = np.concatenate([a, _edge(a, append, axis)], axis=-1)
    for _ in range(n):
        a = a[..., 1:] != a[..., :-1] if a.dtype == bool else a[..., 1:] - a[..., :-1]
    return np.moveaxis(a, -1, axis)


def _slopes_along(f: np.ndarray, spacing: Any, axis: int, edge_order: int) -> np.ndarray:
    values, widths = _last_axis(f, spacing if np.ndim(spacing) else None, spacing, axis)
    slopes = np.diff(values) / widths
    curves = np.diff(slopes) / (widths[:-1] + widths[1:])  # of the parabola through each three points
    first, last = slopes[..., 0], slopes[..., -1]
    if edge_order == 2:
        first, last = first - curves[..., 0] * widths[0], last + curves[..., -1] * widths[-1]
    pieces = [np.expand_dims(first, -1), slopes[..., :-1] + curves * widths[:-1], np.expand_dims(last, -1)]
    return np.moveaxis(np.concatenate(pieces, axis=-1), -1, axis)


@substitute("numpy.gradient")
def _gradient(f: Vector, *varargs: Numeric, axis: Axis = None, edge_order: int = 1) -> Vector | Arrays:
    axes = list(range(np.ndim(f))) if axis is None else np.ravel(axis).tolist()
    spacings = (varargs or (1.0,)) * (len(axes) if len(varargs) < 2 else 1)
    slopes = [_slopes_along(f, h, k, edge_order) for h, k in list(zip(spacings, axes, strict=True))]
    return slopes[0] if len(axes) == 1 else tuple(slopes)


def _last_axis(y: np.ndarray, x: np.ndarray | None, dx: Numeric, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The values with the axis moved last, and the widths of their intervals."""
    y = np.moveaxis(y, axis, -1)
    if x is None:
        if np.ndim(dx):
            raise CompileError("`dx` must be one number in compiled code.", "Give the points as `x`.")
        return y, np.full(max(y.shape[-1] - 1, 0), dx)
    return y, np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))


@substitute("numpy.trapezoid", "numpy.trapz", "scipy.integrate.trapezoid")
def _trapezoid(y: np.ndarray, x: np.ndarray | None = None, dx: Numeric = 1.0, axis: int = -1) -> Numeric:
    y, widths = _last_axis(y, x, dx, axis)
    return np.sum(0.5 * widths * (y[..., 1:] + y[..., :-1]), axis=-1)


@substitute("scipy.integrate.cumulative_trapezoid")
def _cumulative_trapezoid(
    y: Vector, x: Vector | None = None, dx: Numeric = 1.0, axis: int = -1, initial: float | None = None
) -> Vector:
    y, widths = _last_axis(y, x, dx, axis)
    totals = np.cumsum(0.5 * widths * (y[..., 1:] + y[..., :-1]), axis=-1)
    if initial is not None:
        if initial != 0:
            raise ValueError("`initial` must be None or 0")
        totals = np.concatenate([_edge(totals, 0.0, axis), totals], axis=-1)
    return np.moveaxis(totals, -1, axis)


def _ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Zero where a repeated point leaves nothing to divide by."""
    return np.where(b == 0, 0.0, a / b)


@substitute("scipy.integrate.simpson")
def _simpson(y: np.ndarray, x: np.ndarray | None = None, *, dx: Numeric = 1.0, axis: int = -1) -> Numeric:
    """A parabola for each pair of intervals; one left over takes that of the last three points."""
    y, widths = _last_axis(y, x, dx, axis)
    n = y.shape[-1]
    if n < 3:
        return np.sum(0.5 * widths * (y[..., 1:] + y[..., :-1]), axis=-1)
    end = n - 1 - (n - 1) % 2
    a, b = widths[..., 0:end:2], widths[..., 1:end:2]
    weighted = (
        (2 - _ratio(b, a)) * y[..., 0:end:2]
        + _ratio((a + b) ** 2, a * b) * y[..., 1:end:2]
        + (2 - _ratio(a, b)) * y[..., 2 : end + 1 : 2]
    )
    total = np.sum((a + b) / 6 * weighted, axis=-1)
    if n % 2:
        return total
    a, b = widths[..., -2], widths[..., -1]
    return total + b / 6 * (
        _ratio(2 * b + 3 * a, a + b) * y[..., -1]
        + _ratio(b + 3 * a, a) * y[..., -2]
        - _ratio(b * b, a * (a + b)) * y[..., -3]
    )
