"""Means, variances, covariances and counts, in the compiled subset."""

import math
from collections.abc import Iterable

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.library.signatures import Arrays, Axis, DType, Matrix, Numeric, Vector


def _count(a: Numeric, axis: Axis) -> int:
    shape = np.shape(a)
    return math.prod(
        shape if axis is None else [shape[k] for k in (axis if isinstance(axis, tuple) else (axis,))]
    )


@substitute("numpy.mean", "numpy.ndarray.mean")
def _mean(a: Numeric, axis: Axis = None, dtype: DType = None, *, keepdims: bool = False) -> Numeric:
    if dtype is not None and np.dtype(dtype) != float:
        raise CompileError("A mean is computed only in float64 in compiled code.")
    return np.sum(a, axis=axis, keepdims=keepdims) / _count(a, axis)


@substitute("numpy.var", "numpy.ndarray.var")
def _var(a: Numeric, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Numeric:
    deviations = np.asarray(a) - np.mean(a, axis=axis, keepdims=True)
    return np.sum(deviations**2, axis=axis, keepdims=keepdims) / max(_count(a, axis) - ddof, 0)


@substitute("numpy.std", "numpy.ndarray.std")
def _std(a: Numeric, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Numeric:
    return np.sqrt(np.var(a, axis=axis, ddof=ddof, keepdims=keepdims))


@substitute("numpy.average")
def _average(
    a: Numeric, axis: Axis = None, weights: Numeric | None = None, *, keepdims: bool = False
) -> Numeric:
    if weights is None:
        return np.mean(a, axis=axis, keepdims=keepdims)
    if np.ndim(weights) != np.ndim(a):  # they span just the given axes
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        spread = np.reshape(weights, np.shape(weights) + (1,) * (np.ndim(a) - np.ndim(weights)))
        weights = np.moveaxis(spread, list(range(np.ndim(weights))), axis)
    totals = np.sum(np.multiply(a, weights), axis=axis, keepdims=keepdims)
    return totals / np.sum(weights, axis=axis, keepdims=keepdims)


@substitute("numpy.nansum")
def _nansum(a: Numeric, axis: Axis = None, *, keepdims: bool = False) -> Numeric:
    return np.sum(np.where(np.isnan(a), 0, a), axis=axis, keepdims=keepdims)


@substitute("numpy.nanmean")
def _nanmean(a: Numeric, axis: Axis = None, *, keepdims: bool = False) -> Numeric:
    return np.nansum(a, axis=axis, keepdims=keepdims) / np.sum(~np.isnan(a), axis=axis, keepdims=keepdims)


@substitute("numpy.count_nonzero")
def _count_nonzero(a: Numeric, axis: Axis = None, *, keepdims: bool = False) -> Numeric:
    return np.sum(np.not_equal(a, 0), axis=axis, keepdims=keepdims)


@substitute("numpy.ptp")
def _ptp(a: Numeric, axis: Axis = None, *, keepdims: bool = False) -> Numeric:
    return np.max(a, axis=axis, keepdims=keepdims) - np.min(a, axis=axis, keepdims=keepdims)


@substitute("numpy.bincount")
def _bincount(x: np.ndarray, weights: Numeric | None = None, minlength: int = 0) -> np.ndarray:
    assert np.min(x, initial=0) >= 0, "np.bincount needs integers that are not negative"
    totals = np.zeros(max(np.max(x, initial=-1) + 1, minlength), dtype=int if weights is None else float)
    np.add.at(totals, x, 1 if weights is None else weights)
    return totals


@substitute("numpy.nanvar")
def _nanvar(a: Numeric, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Numeric:
    gaps = np.where(np.isnan(a), 0.0, np.asarray(a) - np.nanmean(a, axis=axis, keepdims=True))
    freedom = np.sum(~np.isnan(a), axis=axis, keepdims=keepdims) - ddof
    return np.sum(gaps**2, axis=axis, keepdims=keepdims) / np.where(freedom > 0, freedom, np.nan)


@substitute("numpy.nanstd")
def _nanstd(a: Numeric, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Numeric:
    return np.sqrt(_nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@substitute("numpy.cov")
def _cov(
    m: Matrix, y: Matrix | None = None, rowvar: bool = True, bias: bool = False, ddof: float | None = None
) -> Numeric:
    sets = [m] if y is None else [m, y]
    variables = np.vstack([np.atleast_2d(v) if rowvar or np.ndim(v) == 1 else np.transpose(v) for v in sets])
    centred = variables - np.mean(variables, axis=1, keepdims=True)
    freedom = centred.shape[1] - (int(not bias) if ddof is None else ddof)
    return np.squeeze(centred @ centred.T / max(freedom, 0))


@substitute("numpy.corrcoef")
def _corrcoef(x: Matrix, y: Matrix | None = None, rowvar: bool = True) -> Numeric:
    covariance = np.atleast_2d(_cov(x, y, rowvar))
    spreads = np.sqrt(np.diag(covariance))
    return np.squeeze(np.clip(covariance / spreads / spreads[:, None], -1.0, 1.0))


@substitute("numpy.histogram")
def _histogram(
    a: Numeric,
    bins: int | str | Vector = 10,
    range: tuple[float, float] | None = None,
    density: bool | None = None,
    weights: Numeric | None = None,
) -> Arrays:
    a = np.ravel(a)
    if isinstance(bins, str):
        raise CompileError("`np.histogram` cannot choose its bins in compiled code.", "Give their edges.")
    if np.ndim(bins):
        edges = np.asarray(bins)
        if np.any(edges[1:] < edges[:-1]):
            raise ValueError("`bins` must increase monotonically")
    else:
        low, high = (np.min(a), np.max(a)) if range is None else range
        edges = np.linspace(low - 0.5 * (low == high), high + 0.5 * (low == high), bins + 1)
    places = np.clip(np.searchsorted(edges, a, side="right") - 1, 0, len(edges) - 2)
    amounts = np.where((a >= edges[0]) & (a <= edges[-1]), 1 if weights is None else np.ravel(weights), 0)
    counts = np.zeros(len(edges) - 1, dtype=amounts.dtype)
    np.add.at(counts, places, amounts)
    return counts / np.diff(edges) / np.sum(counts) if density else counts, edges


@substitute("scipy.stats.zscore")
def _zscore(a: Numeric, axis: Axis = 0, ddof: float = 0) -> Numeric:
    return (np.asarray(a) - np.mean(a, axis, keepdims=True)) / np.std(a, axis, ddof=ddof, keepdims=True)


@substitute("numpy.nanprod")
def _nanprod(a: Numeric, axis: Axis = None, *, keepdims: bool = False) -> Numeric:
    return np.prod(np.where(np.isnan(a), 1, a), axis=axis, keepdims=keepdims)


@substitute("numpy.nanmedian")
def _nanmedian(a: Numeric) -> Numeric:
    present = np.ravel(a)[~np.isnan(np.ravel(a))]
    return np.median(present) if len(present) else np.nan


@substitute("statistics.mean", "statistics.fmean")
def _mean_of_items(data: Iterable[float]) -> float:
    items = list(data)
    if not len(items):
        raise ValueError("a mean needs at least one number")
    return sum(items) / len(items)
