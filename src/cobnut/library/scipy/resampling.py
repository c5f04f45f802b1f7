"""`scipy.ndimage`'s B-spline interpolation of images, in the compiled subset."""

import itertools

import numpy as np
from scipy import linalg

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.library.signatures import Numeric

_MARGIN = 12  # of repeated edge values, which SciPy adds before it filters in mode "nearest"


def _image(input: Numeric, order: int, mode: str) -> np.ndarray:
    if order not in (0, 1, 3) or mode not in ("constant", "nearest", "mirror"):
        raise CompileError(
            f"An image cannot be resampled with order {order} and mode {mode!r} in compiled code.",
            'Use order 0, 1 or 3, and mode "constant", "nearest" or "mirror".',
        )
    if np.asarray(input).dtype != float:
        raise CompileError("SciPy rounds a resampled array of integers.", "Convert it to float first.")
    return np.asarray(input)


def _margin(order: int, mode: str) -> int:
    return _MARGIN if order == 3 and mode == "nearest" else 0


def _coefficients(image: np.ndarray, order: int, mode: str) -> np.ndarray:
    """Of the splines along the first axis that pass through the pixels."""
    margin = _margin(order, mode)
    if margin:
        image = image[np.clip(np.arange(-margin, len(image) + margin), 0, len(image) - 1)]
    if order < 3 or len(image) == 1:
        return image
    bands = np.outer([1.0, 4.0, 1.0], np.ones(len(image)))
    if margin:
        bands[1, [0, -1]] = 5.0
    else:
        bands[[0, 2], [1, -2]] = 2.0
    return linalg.solve_banded((1, 1), bands / 6, image.reshape(len(image), -1)).reshape(image.shape)


def _taps(at: np.ndarray, n: int, order: int, mode: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """The positions and weights of the coefficients that reach each point."""
    at, period = at + _margin(order, mode), max(2 * n - 2, 1)
    if mode == "mirror":  # SciPy folds the pixel past the far edge only after rounding
        at = np.where((at > 0) & (at % period < n), at % period, _inside(at, n, mode))
    first = np.floor(at + 0.5 * (order == 0))
    t, u = at - first, 1 - (at - first)
    weights = [np.ones(at.shape)] if order == 0 else [u, t]
    if order == 3:
        weights = [u**3 / 6, t**2 * (t / 2 - 1) + 2 / 3, u**2 * (u / 2 - 1) + 2 / 3, t**3 / 6]
    first = np.clip(np.nan_to_num(first), -3, n + 2).astype(int) - order // 2
    return [(_inside(first + k, n, mode), weights[k]) for k in list(range(order + 1))]


def _inside(positions: np.ndarray, n: int, mode: str) -> np.ndarray:
    if mode == "nearest":
        return np.clip(positions, 0, n - 1)
    period = max(2 * n - 2, 1)
    return np.minimum(positions % period, period - positions % period)


@substitute("scipy.ndimage.shift")
def _shift(
    input: Numeric, shift: Numeric, *, order: int = 3, mode: str = "constant", cval: float = 0.0
) -> np.ndarray:
    image = _image(input, order, mode)
    shifts, is_outside = np.broadcast_to(shift, (image.ndim,)), np.zeros(image.shape, bool)
    for axis in list(range(image.ndim)):
        n, along = image.shape[axis], _coefficients(np.moveaxis(image, axis, 0), order, mode)
        at = np.arange(n) - shifts[axis]
        column = (n,) + (1,) * (image.ndim - 1)
        parts = [along[i] * weight.reshape(column) for i, weight in _taps(at, len(along), order, mode)]
        image = np.moveaxis(sum(parts[1:], parts[0]), 0, axis)
        is_outside = is_outside | np.moveaxis(((at < 0) | (at > n - 1)).reshape(column), 0, axis)
    return np.where(is_outside, cval, image) if mode == "constant" else image


@substitute("scipy.ndimage.map_coordinates")
def _map_coordinates(
    input: Numeric, coordinates: Numeric, *, order: int = 3, mode: str = "constant", cval: float = 0.0
) -> np.ndarray:
    image, points = _image(input, order, mode), np.asarray(coordinates, dtype=float)
    if points.ndim < 2 or len(points) != image.ndim:
        raise RuntimeError("invalid shape for coordinate array")
    taps, is_outside = [], np.zeros(points.shape[1:], bool)
    for axis in list(range(image.ndim)):
        is_outside = is_outside | (points[axis] < 0) | (points[axis] > image.shape[axis] - 1)
        image = np.moveaxis(_coefficients(np.moveaxis(image, axis, 0), order, mode), 0, axis)
        taps.append(_taps(points[axis], image.shape[axis], order, mode))
    total = np.zeros(points.shape[1:])
    for corner in list(itertools.product(*taps)):
        term = image[tuple([positions for positions, _ in corner])]
        for _, weight in corner:
            term = term * weight
        total = total + term
    return np.where(is_outside, cval, total) if mode == "constant" else total
