"""Pareto-smoothed importance sampling for many rows of log likelihoods at once."""

import math

import numpy as np

from cobnut.compiler.runtime.kernel import kernel
from cobnut.results.diagnostics.convergence import relative_efficiency
from cobnut.results.diagnostics.pareto import smoothed_tail, tail_length

_FEW_ROWS = 200  # which take less time in plain Python than the kernel's first compile


def leave_one_out(rows: np.ndarray, n_chains: int | None) -> np.ndarray:
    """The lppd, the leave-one-out lppd and the Pareto k of each row. With no chains, r_eff is 1."""
    count, n_draws = rows.shape
    top = rows.max(axis=1)
    likelihoods = rows - top[:, None]
    np.exp(likelihoods, out=likelihoods)
    r_eff = relative_efficiency(likelihoods.reshape(count, -1, n_chains)) if n_chains else np.ones(count)
    lengths, figures = tail_length(n_draws, r_eff), np.empty((3, count))
    figures[0] = np.log(likelihoods.mean(axis=1)) + top
    longest = int(lengths.max())
    ordered = np.partition(np.ascontiguousarray(rows), longest, axis=1)
    ordered[:, : longest + 1].sort(axis=1)
    with np.errstate(all="ignore"):
        (_smooth if count > _FEW_ROWS else _smooth.python)(ordered, lengths, figures)
    return figures


@kernel
def _smooth(ordered: np.ndarray, lengths: np.ndarray, figures: np.ndarray) -> None:
    """Each row begins with its least values in order, which give the largest ratios."""
    for number in range(len(ordered)):
        row, length = ordered[number], lengths[number]
        log_ratios = row[0] - row[: length + 1][::-1]
        smoothed, shape = smoothed_tail(log_ratios)
        total_weight = np.sum(np.exp(row[0] - row[length:])) + np.sum(np.exp(smoothed))
        # A raw ratio times its likelihood is the same for every draw, so only the tail's products differ.
        products = smoothed - log_ratios[1:]
        largest = max(np.max(products), 0.0)
        total = np.sum(np.exp(products - largest)) + (len(row) - length) * math.exp(-largest)
        figures[1, number] = row[0] + largest + np.log(total / total_weight)
        figures[2, number] = shape
