"""Sorting, searching, quantiles and comparisons."""

from typing import Literal

import numpy as np

from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.frontend.values.arrays import as_array
from cobnut.compiler.frontend.values.broadcasting import map_elements
from cobnut.compiler.ir.emit import apply, fold, select
from cobnut.compiler.ir.nodes import Value
from cobnut.library.arguments import function_and_method
from cobnut.library.numpy.elementwise import clamped, is_nan
from cobnut.library.signatures import Axis, Computed, Numeric, Operand, Vector


def _merge_order(keys: np.ndarray) -> np.ndarray:
    """A stable bottom-up merge sort of the positions, with NaN last."""
    n = len(keys)
    order, merged, width = np.arange(n), np.zeros(n, dtype=int), 1
    while width < n:
        for block in range((n + 2 * width - 1) // (2 * width)):
            left = 2 * width * block
            middle, end = min(left + width, n), min(left + 2 * width, n)
            right = middle
            for position in range(left, end):
                if left >= middle or (right < end and _precedes(keys[order[right]], keys[order[left]])):
                    merged[position], right = order[right], right + 1
                else:
                    merged[position], left = order[left], left + 1
        order[:] = merged
        width *= 2
    return order


def _precedes(a: float, b: float) -> bool:
    return (a < b) | ((b != b) & (a == a))


@substitute("numpy.argsort", "numpy.ndarray.argsort")
def _argsort(a: Vector, axis: int | None = -1, kind: object = None, *, stable: object = None) -> Vector:
    """Always stable, which every `kind` allows."""
    keys = np.array(np.ravel(a) if axis is None else np.moveaxis(a, axis, -1))
    if axis is None or keys.ndim == 1:
        return _merge_order(keys)
    orders = np.array([_merge_order(row) for row in keys.reshape(-1, keys.shape[-1])])
    return np.moveaxis(orders.reshape(keys.shape), -1, axis)


@substitute("numpy.sort")
def _sort(a: Vector, axis: int | None = -1, kind: object = None, *, stable: object = None) -> Vector:
    return np.take_along_axis(np.asarray(a), np.argsort(a, axis), axis)


# NumPy leaves the order on each side of `kth` undefined, so a full sort will do.
substitute("numpy.partition")(lambda a, kth, axis=-1: _sort(a, axis))
substitute("numpy.argpartition")(lambda a, kth, axis=-1: _argsort(a, axis))


@substitute("numpy.ndarray.sort")
def _sort_in_place(a: np.ndarray, axis: int = -1, kind: object = None, *, stable: object = None) -> None:
    a[...] = np.sort(a, axis)


def _sorted_first(a: np.ndarray, axis: Axis) -> tuple[np.ndarray, tuple[int, ...]]:
    """The given axes as one, sorted and in front; and the shape with a 1 for each of them."""
    shape = np.shape(a)
    axes = list(range(len(shape))) if axis is None else [k % len(shape) for k in np.ravel(axis).tolist()]
    moved = np.moveaxis(a, axes, list(range(len(axes))))
    kept = tuple([1 if k in axes else shape[k] for k in list(range(len(shape)))])
    return np.sort(moved.reshape(-1, *moved.shape[len(axes) :]), axis=0), kept


@substitute("numpy.quantile")
def _quantile(a: np.ndarray, q: Numeric, axis: Axis = None, *, keepdims: bool = False) -> np.ndarray:
    if not np.all(np.greater_equal(q, 0) & np.less_equal(q, 1)):
        raise ValueError("Quantiles must be in the range [0, 1]")
    ordered, kept = _sorted_first(a, axis)
    position = np.multiply(q, len(ordered) - 1)
    below = np.floor(position).astype(int)
    share = np.reshape(position - below, np.shape(q) + (1,) * (ordered.ndim - 1))
    low, high = ordered[below], ordered[np.minimum(below + 1, len(ordered) - 1)]
    result = np.where(np.isnan(ordered[-1]), np.nan, np.where(share > 0, low + share * (high - low), low))
    return np.reshape(result, np.shape(q) + kept) if keepdims else result


@substitute("numpy.percentile")
def _percentile(a: np.ndarray, q: Numeric, axis: Axis = None, *, keepdims: bool = False) -> np.ndarray:
    return _quantile(a, np.divide(q, 100), axis, keepdims=keepdims)


@substitute("numpy.median")
def _median(a: np.ndarray, axis: Axis = None, *, keepdims: bool = False) -> np.ndarray:
    ordered, kept = _sorted_first(a, axis)
    middle = np.mean(ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1], axis=0)
    result = np.where(np.any(np.isnan(ordered[-1:]), axis=0), np.nan, middle)
    return np.reshape(result, kept) if keepdims else result


@function_and_method("searchsorted")
def _searchsorted(a: Operand, v: Operand, side: str = "left") -> Computed:
    """Bisection with a fixed number of steps, so that it vectorises."""
    table = as_array(a)
    if table.ndim != 1 or side not in ("left", "right"):
        raise ValueError("searchsorted needs a vector, and side 'left' or 'right'")
    length = table.shape[0]
    steps = length.bit_length() if isinstance(length, int) else 48

    def search(x: Value) -> Value:
        def step(k: Value, count: Value) -> list[Value]:
            candidate = count + apply("shift_left", 1, steps - 1 - k)
            entry = table.at([apply("maximum", apply("minimum", candidate, length) - 1, 0)])
            passes = (
                (entry < x) | (is_nan(x) & ~is_nan(entry)) if side == "left" else (entry <= x) | is_nan(x)
            )
            return [select(passes & (candidate <= length), candidate, count)]

        return clamped(fold(select(length > 0, steps, 0), step, [0])[0], length)

    return map_elements(search, v)


@substitute("numpy.digitize")
def _digitize(x: Numeric, bins: Numeric, right: bool = False) -> np.ndarray:
    bins = np.asarray(bins)
    side: Literal["left", "right"] = "left" if right else "right"
    if not np.any(bins[1:] < bins[:-1]):
        return np.searchsorted(bins, x, side)
    if np.any(bins[1:] > bins[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return len(bins) - np.searchsorted(bins[::-1], x, side)


@substitute("numpy.isin")
def _isin(element: Numeric, test_elements: Numeric) -> np.ndarray:
    return np.any(np.expand_dims(element, -1) == np.ravel(test_elements), axis=-1)


@substitute("numpy.isclose")
def _isclose(a: Numeric, b: Numeric, rtol: float = 1e-5, atol: float = 1e-8) -> np.ndarray:
    is_near = np.abs(np.subtract(a, b, dtype=float)) <= atol + rtol * np.abs(b)
    return is_near & np.isfinite(b) | np.equal(a, b)


@substitute("numpy.allclose")
def _allclose(a: Numeric, b: Numeric, rtol: float = 1e-5, atol: float = 1e-8) -> bool | np.bool_:
    return np.all(_isclose(a, b, rtol, atol))


@substitute("math.isclose")
def _math_isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    return a == b or (np.isfinite(a - b) and abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


@substitute("numpy.array_equal")
def _array_equal(a1: Numeric, a2: Numeric) -> bool | np.bool_:
    return np.shape(a1) == np.shape(a2) and np.all(np.equal(a1, a2))
