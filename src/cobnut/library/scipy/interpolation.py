"""SciPy's interpolators, in the compiled subset.

One that was built on data is read through its knots and coefficients. One that is built from values
that depend on parameters is an object of the classes here.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.errors import LEAVE_TO_PYTHON, CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import substitute, substitute_method
from cobnut.library.signatures import Arrays, Numeric, Vector

_MODULE = "scipy.interpolate."

Curve = Callable[[np.ndarray], np.ndarray]
Extrapolation = bool | str | None
Fill = Numeric | tuple[Numeric, Numeric] | str
Weights = list[tuple[np.ndarray, np.ndarray]]  # each with its position in a table


def _unsupported(what: str) -> CompileError:
    return CompileError(f"{what} cannot be compiled.", f"Use linear or cubic pieces. {LEAVE_TO_PYTHON}")


def _interval(knots: Vector, x: np.ndarray, first: int, last: int) -> np.ndarray:
    return np.clip(np.searchsorted(knots, x, side="right") - 1, first, last)


def _over(weights: Numeric, n_axes: int) -> Numeric:
    """Weights for points, shaped to multiply values that have further axes."""
    return np.reshape(weights, np.shape(weights) + (1,) * n_axes) if n_axes else weights


def _points_at(values: np.ndarray, n_point_axes: int, axis: int) -> np.ndarray:
    """Move the leading axes, which are those of the points, to where the interpolated axis was."""
    if axis == 0 or n_point_axes == 0:
        return values
    return np.moveaxis(values, list(range(n_point_axes)), list(range(axis, axis + n_point_axes)))


def _outside(x: Vector, low: float, high: float, extrapolate: Extrapolation, evaluate: Curve) -> Vector:
    if extrapolate == "periodic":
        return evaluate(low + (x - low) % (high - low))
    values = evaluate(x)
    if extrapolate:
        return values
    return np.where(_over((x < low) | (x > high), np.ndim(values) - np.ndim(x)), np.nan, values)


# Piecewise polynomials


@substitute_method(_MODULE + "PPoly", "__call__")
def _polynomials(self: "_Cubic", x: Vector, nu: int = 0, extrapolate: Extrapolation = None) -> Vector:
    knots, table, x = self.x, self.c, np.asarray(x, dtype=float)
    if knots[0] > knots[-1]:
        raise ValueError("the breakpoints must increase in compiled code")

    def evaluate(at: np.ndarray) -> np.ndarray:
        piece = _interval(knots, at, 0, len(knots) - 2)
        offset, total = _over(at - knots[piece], table.ndim - 2), np.zeros(np.shape(at) + table.shape[2:])[()]
        for power in list(range(len(table) - 1, nu - 1, -1)):
            total = total * offset + math.perm(power, nu) * table[len(table) - 1 - power][piece]
        return total

    mode = self.extrapolate if extrapolate is None else extrapolate
    return _points_at(_outside(x, knots[0], knots[-1], mode, evaluate), np.ndim(x), self.axis)


def _smooth_slopes(widths: Vector, slopes: Vector, bc_type: str) -> Vector:
    """The slopes that make the curvature continuous: a tridiagonal system, solved by elimination."""
    if bc_type not in ("not-a-knot", "natural", "clamped") or len(widths) < 3:
        raise _unsupported("A spline through parameters with these end conditions, or under four points,")

    def end_row(a: float, b: float, near: float, far: float) -> tuple[float, float, float]:
        if bc_type == "not-a-knot":
            return b, a + b, ((3 * a + 2 * b) * b * near + a * a * far) / (a + b)
        return (2.0, 1.0, 3 * near) if bc_type == "natural" else (1.0, 0.0, 0.0)

    first = end_row(widths[0], widths[1], slopes[0], slopes[1])
    last = end_row(widths[-1], widths[-2], slopes[-1], slopes[-2])
    below, above = np.append(widths[1:], last[1]), np.append(first[1], widths[:-1])
    diagonal = np.hstack([first[0], 2 * (widths[:-1] + widths[1:]), last[0]])
    right = np.hstack([first[2], 3 * (widths[1:] * slopes[:-1] + widths[:-1] * slopes[1:]), last[2]])
    for i in range(len(widths)):
        factor = below[i] / diagonal[i]
        diagonal[i + 1] -= factor * above[i]
        right[i + 1] -= factor * right[i]
    right[-1] = right[-1] / diagonal[-1]
    for i in range(len(widths) - 1, -1, -1):
        right[i] = (right[i] - above[i] * right[i + 1]) / diagonal[i]
    return right


def _monotone_slopes(widths: Vector, slopes: Vector) -> Vector:
    """Harmonic means inside, and at each end a parabola's slope, limited so that it cannot overshoot."""
    if len(widths) == 1:
        return np.repeat(slopes, 2)

    def at_end(a: float, b: float, near: float, far: float) -> float:
        slope = ((2 * a + b) * near - a * far) / (a + b)
        if np.sign(slope) != np.sign(near):
            return 0.0
        return 3 * near if np.sign(near) != np.sign(far) and abs(slope) > 3 * abs(near) else slope

    before, after = 2 * widths[1:] + widths[:-1], widths[1:] + 2 * widths[:-1]
    mean = (before + after) / (before / slopes[:-1] + after / slopes[1:])
    inside = np.where(np.sign(slopes[:-1]) * np.sign(slopes[1:]) > 0, mean, 0.0)
    return np.hstack([at_end(*widths[:2], *slopes[:2]), inside, at_end(*widths[:-3:-1], *slopes[:-3:-1])])


class _Cubic(StandIn):
    """Hermite pieces. `knot_slopes` is given the widths and the slopes of the intervals."""

    axis = 0

    def __init__(
        self, x: Vector, y: Vector, knot_slopes: Callable[..., Vector], extrapolate: Extrapolation
    ) -> None:
        if np.ndim(y) != 1:
            raise _unsupported("A spline through a matrix of parameters")
        self.x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
        self.extrapolate = True if extrapolate is None else extrapolate
        widths = np.diff(self.x)
        if np.any(widths <= 0):
            raise ValueError("`x` must be strictly increasing sequence.")
        slopes = np.diff(y) / widths
        at_knots = knot_slopes(widths, slopes)
        bend = (at_knots[:-1] + at_knots[1:] - 2 * slopes) / widths
        self.c = np.array([bend / widths, (slopes - at_knots[:-1]) / widths - bend, at_knots[:-1], y[:-1]])

    __call__ = _polynomials

    def derivative(self, nu: int = 1) -> Curve:
        if nu < 0:
            raise _unsupported("A spline's antiderivative")
        return lambda x: self(x, nu)


@substitute(_MODULE + "CubicSpline")
def _cubic_spline(
    x: Vector, y: Vector, axis: int = 0, bc_type: str = "not-a-knot", extrapolate: Extrapolation = None
) -> _Cubic:
    slopes = functools.partial(_smooth_slopes, bc_type=bc_type)
    return _Cubic(x, np.moveaxis(y, axis % np.ndim(y), 0), slopes, extrapolate)


@substitute(_MODULE + "PchipInterpolator")
def _pchip(x: Vector, y: Vector, axis: int = 0, extrapolate: Extrapolation = None) -> _Cubic:
    return _Cubic(x, np.moveaxis(y, axis % np.ndim(y), 0), _monotone_slopes, extrapolate)


def _interpolating_spline(x: Vector, y: Vector, k: int) -> Curve:
    if k not in (1, 3):
        raise _unsupported(f"A spline of degree {k} through parameters")
    x = np.asarray(x, dtype=float)
    return _cubic_spline(x, y) if k == 3 else _BSpline(np.concatenate([x[:1], x, x[-1:]]), np.array(y), 1)


substitute(_MODULE + "make_interp_spline")(lambda x, y, k=3: _interpolating_spline(x, y, k))
substitute(_MODULE + "InterpolatedUnivariateSpline")(lambda x, y, *, k=3: _interpolating_spline(x, y, k))


@substitute(_MODULE + "UnivariateSpline")
def _spline_through(x: Vector, y: Vector, *, k: int = 3, s: float | None = None) -> Curve:
    if s is None or s:
        raise _unsupported("A smoothing spline through parameters")
    return _interpolating_spline(x, y, k)


# B-splines


def _basis(knots: Vector, degree: int, x: np.ndarray) -> Weights:
    """The position and the value of each basis function that is not zero at x, by de Boor's recurrence."""
    piece = _interval(knots, x, degree, len(knots) - degree - 2)
    values = [np.ones(np.shape(x))[()]]
    for order in list(range(1, degree + 1)):
        raised: list[Any] = [0.0]
        for j, value in enumerate(values):
            left, right = knots[piece + (j + 1 - order)], knots[piece + (j + 1)]
            share = value / (right - left)
            raised = [*raised[:-1], raised[-1] + (right - x) * share, (x - left) * share]
        values = raised
    return [(piece + (j - degree), value) for j, value in enumerate(values)]


def _weighted_sum(table: np.ndarray, bases: list[Weights]) -> np.ndarray:
    """Over all ways to take one (position, weight) for each of the table's leading axes."""
    total: Any = 0.0
    for corner in list(itertools.product(*bases)):
        weight = math.prod([weight for _, weight in corner])
        total = total + _over(weight, np.ndim(table) - len(bases)) * table[tuple([at for at, _ in corner])]
    return total


class _BSpline(StandIn):
    def __init__(self, t: np.ndarray, c: np.ndarray, k: int, extrapolate: Extrapolation = True) -> None:
        self.t, self.c, self.k = np.asarray(t, dtype=float), np.asarray(c), k
        self.extrapolate, self.axis = extrapolate, 0

    def __call__(self, x: np.ndarray, nu: int = 0, extrapolate: Extrapolation = None) -> np.ndarray:
        knots, table, degree, x = self.t, self.c, self.k, np.asarray(x, dtype=float)
        ends = knots[degree], knots[len(knots) - degree - 1]
        for _ in list(range(nu)):
            table = table[: len(knots) - degree - 1]
            spans = knots[degree + 1 : -1] - knots[1 : -degree - 1]
            table = degree * np.diff(table, axis=0) / _over(spans, table.ndim - 1)
            knots, degree = knots[1:-1], degree - 1
        mode = self.extrapolate if extrapolate is None else extrapolate
        values = _outside(x, *ends, mode, lambda at: _weighted_sum(table, [_basis(knots, degree, at)]))
        return _points_at(values, np.ndim(x), self.axis)


substitute_method(_MODULE + "BSpline", "__call__")(_BSpline.__call__)
substitute(_MODULE + "BSpline")(_BSpline)


class _Representation(StandIn):
    """What `splrep` gives, for `splev` alone."""

    def __init__(self, x: Vector, y: Vector, *, k: int = 3, s: float | None = None) -> None:
        if s:
            raise _unsupported("A smoothing spline through parameters")
        self.spline: Any = _interpolating_spline(x, y, k)
        self.ends = (np.asarray(x)[0], np.asarray(x)[-1])


substitute(_MODULE + "splrep")(_Representation)


@substitute(_MODULE + "splev")
def _splev(x: np.ndarray, tck: Any, der: int = 0, ext: int = 0) -> np.ndarray:
    x, spline = np.asarray(x, dtype=float), tck.spline if isinstance(tck, _Representation) else _BSpline(*tck)
    low, high = (
        tck.ends if isinstance(tck, _Representation) else (spline.t[spline.k], spline.t[-spline.k - 1])
    )
    if ext == 2 and np.any((x < low) | (x > high)):
        raise ValueError("Found x value not in the domain")
    values = spline(np.clip(x, low, high) if ext == 3 and not der else x, der)
    return np.where((x < low) | (x > high), 0.0, values) if ext == 1 else values


@substitute_method(_MODULE + "UnivariateSpline", "__call__")
def _univariate_spline(self: Any, x: np.ndarray, nu: int = 0) -> np.ndarray:
    return _splev(x, self._eval_args, nu, self.ext)


@substitute_method(_MODULE + "BivariateSpline", "__call__")
def _bivariate_spline(self: Any, x: np.ndarray, y: np.ndarray, *, grid: bool = True) -> np.ndarray:
    points = (np.atleast_1d(x)[:, None], np.atleast_1d(y)) if grid else (np.asarray(x), np.asarray(y))
    axes = list(zip(self.tck[:2], self.degrees, points, strict=True))
    table = self.tck[2].reshape([len(knots) - degree - 1 for knots, degree, _ in axes])
    return _weighted_sum(table, [_basis(t, k, np.clip(at, t[k], t[-k - 1])) for t, k, at in axes])


substitute_method(_MODULE + "BivariateSpline", "ev")(
    lambda self, xi, yi: _bivariate_spline(self, xi, yi, grid=False)
)


# Tables


def _neighbours(grid: np.ndarray, x: np.ndarray, kind: str) -> Weights:
    """The positions in a sorted grid that make the value at x, with their weights."""
    if kind in ("previous", "next"):
        found = np.searchsorted(grid, x, side="right") - 1 if kind == "previous" else np.searchsorted(grid, x)
        is_beyond = (x < grid[0]) if kind == "previous" else (x > grid[-1])
        return [(np.clip(found, 0, len(grid) - 1), np.where(is_beyond, np.nan, 1.0))]
    low = _interval(grid, x, 0, len(grid) - 2)
    share = (x - grid[low]) / (grid[low + 1] - grid[low])
    if kind == "linear":
        return [(low, 1 - share), (low + 1, share)]
    if kind not in ("nearest", "nearest-up"):
        raise _unsupported(f"Interpolation of the kind {kind!r}")
    return [(low + (share > 0.5 if kind == "nearest" else share >= 0.5), np.ones(np.shape(x))[()])]


class _Interp1d(StandIn):
    """An `interp1d`. `inside(x)` interpolates and extrapolates, with the axes of x first."""

    def __init__(
        self, x: Vector, inside: Curve, axis: int, bounds_error: bool | None, fill_value: Fill
    ) -> None:
        self.x, self.inside, self.axis, self.fill_value = x, inside, axis, fill_value
        self.extrapolates = isinstance(fill_value, str)
        self.bounds_error = not self.extrapolates if bounds_error is None else bounds_error

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = np.asarray(x, dtype=float)
        below, above = x < self.x[0], x > self.x[-1]
        if self.bounds_error and np.any(below | above):
            raise ValueError("A value in x_new is outside the interpolation range.")
        values = self.inside(x)
        if not self.bounds_error and not self.extrapolates:
            fill, extra = self.fill_value, np.ndim(values) - np.ndim(x)
            low, high = fill if isinstance(fill, tuple) else (fill, fill)
            values = np.where(_over(below, extra), low, np.where(_over(above, extra), high, values))
        return _points_at(values, np.ndim(x), self.axis)


def _through_table(x: np.ndarray, rows: np.ndarray, kind: str) -> Curve:
    return lambda at: _weighted_sum(rows, [_neighbours(x, at, kind)])


@substitute_method(_MODULE + "interp1d", "__call__")
def _call_interp1d(self: Any, x: np.ndarray) -> np.ndarray:
    rows = np.moveaxis(self.y, self.axis, 0)
    if hasattr(self, "_spline"):
        table = self._spline.c.reshape(-1, *rows.shape[1:])
        inside: Curve = _BSpline(self._spline.t, table, self._spline.k)
    else:
        inside = _through_table(self.x, rows, self._kind)
    return _Interp1d(self.x, inside, self.axis, self.bounds_error, self.fill_value)(x)


@substitute(_MODULE + "interp1d")
def _interp1d(
    x: Vector,
    y: Vector,
    kind: str | int = "linear",
    axis: int = -1,
    copy: bool = True,
    bounds_error: bool | None = None,
    fill_value: Fill = math.nan,
    assume_sorted: bool = False,
) -> _Interp1d:
    x, rows = np.array(x, dtype=float), np.array(np.moveaxis(y, axis, 0), dtype=float)
    if not assume_sorted and np.any(x[1:] < x[:-1]):
        order = np.argsort(x)
        x[:], rows[:] = x[order], rows[order]
    kind = str({1: "linear", "slinear": "linear", 3: "cubic"}.get(kind, kind))
    inside = _cubic_spline(x, rows) if kind == "cubic" else _through_table(x, rows, kind)
    return _Interp1d(x, inside, axis % rows.ndim, bounds_error, fill_value)


class _Grid(StandIn):
    def __init__(
        self,
        points: Arrays,
        values: np.ndarray,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: float | None = math.nan,
    ) -> None:
        self.grid, self.values = [np.asarray(axis, dtype=float) for axis in points], np.asarray(values)
        self.method, self.bounds_error, self.fill_value = method, bounds_error, fill_value
        self._spline = None
        if any([axis[0] > axis[-1] for axis in self.grid]):  # noqa: C419
            raise ValueError("the grid must increase in compiled code")

    def __call__(self, xi: np.ndarray | tuple[np.ndarray, ...], method: str | None = None) -> np.ndarray:
        grid, method = list(self.grid), method or self.method
        if isinstance(xi, tuple) and len(xi) > 1:
            points = list(np.broadcast_arrays(*[np.asarray(x, dtype=float) for x in xi]))
        else:
            xi = np.asarray(xi[0] if isinstance(xi, tuple) else xi, dtype=float)
            xi = xi.reshape(-1, len(grid)) if xi.ndim == 1 else xi
            points = [xi[..., k] for k in list(range(xi.shape[-1]))]
        outside: np.ndarray | bool = False
        for axis, x in zip(grid, points, strict=True):
            outside = outside | (x < axis[0]) | (x > axis[-1])
        if self.bounds_error and np.any(outside):
            raise ValueError("One of the requested xi is out of bounds")
        if self._spline is not None and method == self.method:
            spline: Any = self._spline
            bases = [_basis(t, int(k), x) for t, k, x in zip(spline.t, list(spline.k), points, strict=True)]
            values = _weighted_sum(spline.c, bases)
        else:
            bases = [_neighbours(axis, x, method) for axis, x in zip(grid, points, strict=True)]
            values = _weighted_sum(self.values, bases)
        if self.bounds_error or self.fill_value is None:
            return values
        return np.where(_over(outside, np.ndim(self.values) - len(grid)), self.fill_value, values)


substitute_method(_MODULE + "RegularGridInterpolator", "__call__")(_Grid.__call__)
substitute(_MODULE + "RegularGridInterpolator")(_Grid)


@substitute(_MODULE + "interpn")
def _interpn(
    points: Arrays,
    values: np.ndarray,
    xi: np.ndarray,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: float | None = math.nan,
) -> np.ndarray:
    return _Grid(points, values, method, bounds_error, fill_value)(xi)
