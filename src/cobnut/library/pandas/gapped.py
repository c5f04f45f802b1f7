"""Summaries that skip the elements marked in `gaps`, in the compiled subset. `gaps` may be just False."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.library.signatures import Numeric

Gaps = np.ndarray | bool


def _filled(x: np.ndarray, gaps: Gaps, filler: Numeric) -> np.ndarray:
    return x if gaps is False else np.where(gaps, filler, x)


def count(x: np.ndarray, gaps: Gaps, axis: int | None) -> Any:
    size = x.size if axis is None else x.shape[axis]
    if gaps is False:
        return size if axis is None or x.ndim == 1 else np.full(x.shape[1 - axis], size)
    return size - np.sum(gaps, axis=axis)


def _skipping(
    summary: Callable[..., Numeric], neutral: float, x: np.ndarray, gaps: Gaps, axis: int | None
) -> Numeric:
    return summary(_filled(x, gaps, neutral), axis=axis)


def _running(
    summary: Callable[..., np.ndarray], neutral: float, x: np.ndarray, gaps: Gaps, axis: int | None
) -> Numeric:
    return _filled(summary(_filled(x, gaps, neutral), axis=axis), gaps, np.nan)


total, product = partial(_skipping, np.sum, 0), partial(_skipping, np.prod, 1)
any_of, all_of = partial(_skipping, np.any, False), partial(_skipping, np.all, True)
place_of_greatest = partial(_skipping, np.argmax, -np.inf)
place_of_least = partial(_skipping, np.argmin, np.inf)
running_total, running_product = partial(_running, np.cumsum, 0), partial(_running, np.cumprod, 1)


def mean(x: np.ndarray, gaps: Gaps, axis: int | None) -> Numeric:
    return total(x, gaps, axis) / count(x, gaps, axis)


def variance(x: np.ndarray, gaps: Gaps, axis: int | None, ddof: int) -> Numeric:
    centre, freedom = mean(x, gaps, axis), count(x, gaps, axis) - ddof
    deviations = x - (centre if axis is None else np.expand_dims(centre, axis))
    return total(deviations**2, gaps, axis) / np.where(freedom > 0, freedom, np.nan)


def deviation(x: np.ndarray, gaps: Gaps, axis: int | None, ddof: int) -> Numeric:
    return np.sqrt(variance(x, gaps, axis, ddof))


def standard_error(x: np.ndarray, gaps: Gaps, axis: int | None, ddof: int) -> Numeric:
    return np.sqrt(variance(x, gaps, axis, ddof) / count(x, gaps, axis))


def greatest(x: np.ndarray, gaps: Gaps, axis: int | None) -> Numeric:
    if gaps is False:
        return np.max(x, axis=axis)
    return np.where(np.all(gaps, axis=axis), np.nan, np.max(_filled(x, gaps, -np.inf), axis=axis))


def least(x: np.ndarray, gaps: Gaps, axis: int | None) -> Numeric:
    return np.min(x, axis=axis) if gaps is False else -greatest(-x, gaps, axis)


def median(x: np.ndarray, gaps: Gaps, axis: int | None) -> Numeric:
    if gaps is False:
        return np.median(x, axis=axis)
    if x.ndim > 1:
        raise CompileError("The median of a frame cannot be compiled.", "Take that of each column.")
    ordered, present = np.sort(_filled(x, gaps, np.nan)), count(x, gaps, axis)  # NaN sorts last
    middle = (ordered[(present - 1) // 2] + ordered[present // 2]) / 2
    return np.nan if present and np.isnan(ordered[present - 1]) else middle


def between(x: np.ndarray, left: Numeric, right: Numeric) -> Numeric:
    return (x >= left) & (x <= right)
