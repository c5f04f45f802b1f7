"""Summaries that skip the elements marked in `gaps`, in the compiled subset. `gaps` may be just False."""

from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError


def _filled(x: Any, gaps: Any, filler: Any) -> Any:
    return x if gaps is False else np.where(gaps, filler, x)


def count(x: Any, gaps: Any, axis: Any) -> Any:
    size = x.size if axis is None else x.shape[axis]
    if gaps is False:
        return size if axis is None or x.ndim == 1 else np.full(x.shape[1 - axis], size)
    return size - np.sum(gaps, axis=axis)


def total(x: Any, gaps: Any, axis: Any) -> Any:
    return np.sum(_filled(x, gaps, 0), axis=axis)


def product(x: Any, gaps: Any, axis: Any) -> Any:
    return np.prod(_filled(x, gaps, 1), axis=axis)


def mean(x: Any, gaps: Any, axis: Any) -> Any:
    return total(x, gaps, axis) / count(x, gaps, axis)


def variance(x: Any, gaps: Any, axis: Any, ddof: Any) -> Any:
    centre, freedom = mean(x, gaps, axis), count(x, gaps, axis) - ddof
    deviations = x - (centre if axis is None else np.expand_dims(centre, axis))
    return total(deviations**2, gaps, axis) / np.where(freedom > 0, freedom, np.nan)


def deviation(x: Any, gaps: Any, axis: Any, ddof: Any) -> Any:
    return np.sqrt(variance(x, gaps, axis, ddof))


def standard_error(x: Any, gaps: Any, axis: Any, ddof: Any) -> Any:
    return np.sqrt(variance(x, gaps, axis, ddof) / count(x, gaps, axis))


def greatest(x: Any, gaps: Any, axis: Any) -> Any:
    if gaps is False:
        return np.max(x, axis=axis)
    return np.where(np.all(gaps, axis=axis), np.nan, np.max(_filled(x, gaps, -np.inf), axis=axis))


def least(x: Any, gaps: Any, axis: Any) -> Any:
    return np.min(x, axis=axis) if gaps is False else -greatest(-x, gaps, axis)


def place_of_greatest(x: Any, gaps: Any, axis: Any) -> Any:
    return np.argmax(_filled(x, gaps, -np.inf), axis=axis)


def place_of_least(x: Any, gaps: Any, axis: Any) -> Any:
    return np.argmin(_filled(x, gaps, np.inf), axis=axis)


def any_of(x: Any, gaps: Any, axis: Any) -> Any:
    return np.any(_filled(x, gaps, False), axis=axis)


def all_of(x: Any, gaps: Any, axis: Any) -> Any:
    return np.all(_filled(x, gaps, True), axis=axis)


def median(x: Any, gaps: Any, axis: Any) -> Any:
    if gaps is False:
        return np.median(x, axis=axis)
    if x.ndim > 1:
        raise CompileError("The median of a frame cannot be compiled.", "Take that of each column.")
    ordered, present = np.sort(_filled(x, gaps, np.nan)), count(x, gaps, axis)  # NaN sorts last
    middle = (ordered[(present - 1) // 2] + ordered[present // 2]) / 2
    return np.nan if present and np.isnan(ordered[present - 1]) else middle


def running_total(x: Any, gaps: Any, axis: Any) -> Any:
    return _filled(np.cumsum(_filled(x, gaps, 0), axis=axis), gaps, np.nan)


def running_product(x: Any, gaps: Any, axis: Any) -> Any:
    return _filled(np.cumprod(_filled(x, gaps, 1), axis=axis), gaps, np.nan)


def between(x: Any, left: Any, right: Any) -> Any:
    return (x >= left) & (x <= right)
