"""Putting a variable on the scale that default priors have in mind."""

import numpy as np
from numpy.typing import ArrayLike


def standardize(x: ArrayLike, like: ArrayLike | None = None) -> np.ndarray:
    """(x - mean) / sd, with R's n - 1, for each column. Missing values stay missing.

    `like` supplies the mean and sd instead: pass the original column to scale new data as it was scaled.
    """
    values = _numbers(x, "x")
    reference = values if like is None else _numbers(like, "like")
    if reference.ndim == 0 or np.any(np.sum(~np.isnan(reference), axis=0) < 2):
        raise ValueError("It takes at least two values to standardize. To scale new data, pass like=.")
    if np.any(np.nanmin(reference, axis=0) == np.nanmax(reference, axis=0)):
        raise ValueError("A column whose values are all the same cannot be standardized.")
    return np.asarray((values - np.nanmean(reference, axis=0)) / np.nanstd(reference, axis=0, ddof=1))


def _numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if np.isinf(array).any():
        raise ValueError(f"{name} has an infinite value.")
    return array
