"""Means, variances, covariances and counts, in the compiled subset."""

import math
from typing import Any

import numpy as np

from cobnut.compiler.frontend.registry import substitute


def _count(a: Any, axis: Any) -> Any:
    shape = np.shape(a)
    return math.prod(
        shape if axis is None else [shape[k] for k in (axis if isinstance(axis, tuple) else (axis,))]
    )


@substitute("numpy.mean", "numpy.ndarray.mean")
def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(a, axis=axis, keepdims=keepdims) / _count(a, axis)


@substitute("numpy.var", "numpy.ndarray.var")
def _var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    deviations = np.asarray(a) - np.mean(a, axis=axis, keepdims=True)
    return np.sum(deviations**2, axis=axis, keepdims=keepdims) / max(_count(a, axis) - ddof, 0)


@substitute("numpy.std", "numpy.ndarray.std")
def _std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(np.var(a, axis=axis, ddof=ddof, keepdims=keepdims))


@substitute("numpy.average")
def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis=axis)
    if np.ndim(weights) != np.ndim(a):
        return np.moveaxis(a, axis, -1) @ np.asarray(weights) / np.sum(weights)
    return np.sum(np.multiply(a, weights), axis=axis) / np.sum(weights, axis=axis)


@substitute("numpy.nansum")
def _nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.where(np.isnan(a), 0, a), axis=axis, keepdims=keepdims)


@substitute("numpy.nanmean")
def _nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.nansum(a, axis=axis, keepdims=keepdims) / np.sum(~np.isnan(a), axis=axis, keepdims=keepdims)


@substitute("numpy.count_nonzero")
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.not_equal(a, 0), axis=axis, keepdims=keepdims)


@substitute("numpy.ptp")
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis=axis, keepdims=keepdims) - np.min(a, axis=axis, keepdims=keepdims)


@substitute("numpy.bincount")
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    assert np.min(x) >= 0, "np.bincount needs integers that are not negative"
    totals = np.zeros(max(np.max(x) + 1, minlength), dtype=int if weights is None else float)
    np.add.at(totals, x, 1 if weights is None else weights)
    return totals


def _nanvar(a: Any, axis: Any, ddof: Any) -> Any:
    a = np.asarray(a, dtype=float)
    counts = np.sum(~np.isnan(a), axis=axis, keepdims=True)
    gaps = np.where(np.isnan(a), 0.0, a - np.nansum(a, axis=axis, keepdims=True) / counts)
    return np.sum(gaps**2, axis=axis) / (np.sum(counts, axis=axis) - ddof)


substitute("numpy.nanvar")(lambda a, axis=None, *, ddof=0: _nanvar(a, axis, ddof))
substitute("numpy.nanstd")(lambda a, axis=None, *, ddof=0: np.sqrt(_nanvar(a, axis, ddof)))


@substitute("numpy.cov")
def _cov(m: Any, *, rowvar: bool = True, ddof: Any = 1) -> Any:
    variables = np.atleast_2d(m) if rowvar or np.ndim(m) == 1 else np.transpose(m)
    centred = variables - np.mean(variables, axis=1, keepdims=True)
    return np.squeeze(centred @ centred.T / (centred.shape[1] - ddof))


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
