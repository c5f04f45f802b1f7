"""Functions that a model's lines can call and NumPy lacks, as R, rethinking and Stan define them."""

import copy
from collections.abc import Sequence

import numpy as np

from cobnut.distributions.links import Argument
from cobnut.distributions.multivariate import MultivariateNormal
from cobnut.distributions.numerics import (
    Real,
    across,
    log1m_exp,
    log_beta,
    log_diff_exp,
    log_gamma,
    log_multichoose,
    log_sum_exp,
)

__all__ = ["across", "log1m_exp", "log_beta", "log_diff_exp", "log_gamma", "log_multichoose", "log_sum_exp"]


class FirstWeight(Argument):
    """The weight of a mixture's first component in each row, even if there are as many rows as components."""


def indicator(test: Real) -> Real:
    return np.where(test, 1.0, 0.0)[()]


def normal_quantile(p: Real) -> Real:
    from scipy.special import ndtri

    return ndtri(p)


def log_mix(weight: Real, first: Real, second: Real) -> Real:
    return np.logaddexp(np.log(weight) + first, np.log1p(-weight) + second)


def side_by_side(*columns: Real) -> Real:
    """Along a new last axis. Single numbers are repeated."""
    shape = np.broadcast_shapes(*[np.shape(column) for column in columns])
    return np.stack([np.broadcast_to(column, shape) for column in columns], axis=-1)


def end_to_end(*parts: Real) -> Real:
    return np.concatenate([np.atleast_1d(part) for part in parts])


def append_row(*parts: Real) -> Real:
    return np.vstack(parts) if any([np.ndim(part) == 2 for part in parts]) else end_to_end(*parts)  # noqa: C419


def append_col(*parts: Real) -> Real:
    rows = max([len(np.atleast_1d(part)) for part in parts])
    return np.column_stack([np.full(rows, part) if np.ndim(part) == 0 else part for part in parts])


def rep(x: Real, times: Real = 1, each: Real = 1) -> Real:
    return np.tile(np.repeat(np.atleast_1d(x), int(each)), int(times))


def diag_pre_multiply(scales: Real, matrix: Real) -> Real:
    return across(scales) * matrix


def quad_form_diag(matrix: Real, scales: Real) -> Real:
    return across(scales) * matrix * scales


def times_transpose(factor: np.ndarray) -> Real:
    return factor @ factor.T


def compose_noncentered(sigma: Real, L: Real, z: np.ndarray) -> Real:
    """One row of effects for each column of standard normal `z`."""
    return (diag_pre_multiply(sigma, L) @ z).T


def cov_GPL1(x: np.ndarray, sq_alpha: Real, sq_rho: Real, delta: Real) -> Real:
    """The Ornstein-Uhlenbeck covariance, from a matrix of distances."""
    if np.ndim(x) != 2 or x.shape[0] != x.shape[1]:
        raise ValueError("the distances must be a square matrix")
    return sq_alpha * np.exp(-sq_rho * x) + delta * np.eye(len(x))


def cov_GPL2(x: np.ndarray, sq_alpha: Real, sq_rho: Real, delta: Real) -> Real:
    """The squared-exponential covariance, from a matrix of distances."""
    return cov_GPL1(x**2, sq_alpha, sq_rho, delta)


def position(index: Real, length: int) -> Real:
    """An index, from zero. One that is too small is put out of range, so it cannot count from the end."""
    return np.asarray(np.where(index >= 1, index - 1.0, length)).astype(np.int64)[()]


def fill_in(column: np.ndarray, imputed: np.ndarray) -> Real:
    missing = np.isnan(column)
    positions = np.maximum(np.cumsum(missing) - 1, 0).reshape(column.shape)
    return np.where(missing, imputed[positions], column)


def _spelt(label: object) -> str:
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def positions_in(labels: Sequence[object] | np.ndarray, values: np.ndarray) -> np.ndarray:
    """Where each value is among the labels, or -1."""
    found, inverse = np.unique(values, return_inverse=True)
    lookup = {label: position for position, label in enumerate(np.asarray(labels, object).tolist())}
    keys = found.tolist()
    if lookup and isinstance(next(iter(lookup)), str) != (found.dtype.kind == "U"):  # as in a file's header
        lookup, keys = {_spelt(label): k for label, k in lookup.items()}, list(map(_spelt, keys))
    positions = np.array([lookup.get(key, -1) for key in keys], np.int64)
    return positions[inverse].reshape(np.shape(values))


def level_of(labels: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    positions = positions_in(labels, simulated)
    if np.any(positions < 0):
        raise ValueError(f"A simulated index, {simulated[positions < 0][0]}, is a level that the fit lacks.")
    return positions


def marginal(family: MultivariateNormal, kept: np.ndarray) -> MultivariateNormal:
    """Of some of the elements of a multivariate normal or t."""
    part, rows = copy.copy(family), family.factor[kept]
    part.location = (family.location + np.zeros(len(family.factor)))[..., kept]
    part.factor = np.linalg.cholesky(rows @ rows.T)
    return part
