"""Interpolation, differences and quadrature on grids, in the compiled subset."""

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
