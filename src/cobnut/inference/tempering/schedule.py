"""Where the rungs go, so that all pairs reject swaps equally often, and the evidence that they give."""

import math
from typing import NamedTuple

import numpy as np

from cobnut.inference.tempering import kernel
from cobnut.inference.tempering.kernel import Ladder
from cobnut.results.diagnostics.effective_size import effective_sizes

_REJECTION = 0.42  # of each pair, where the number of rungs is free. Near a half, round trips cost least
_FEWEST_PAIRS = 3
_FIRST_PAIRS, _FIRST_BETA = 8, 1e-4
_SATURATED = 1.2  # a mean log gap past which the rejections no longer show how far apart two rungs are


class Schedule(NamedTuple):
    """`origins` has, for each rung, the one of the last schedule that it is most like."""

    legs: np.ndarray
    betas: np.ndarray
    origins: np.ndarray


def first_schedule(n_legs: int, n_rungs: int | None) -> Schedule:
    n_pairs = n_rungs - 1 if n_rungs else n_legs * _FIRST_PAIRS
    sizes = [n_pairs // n_legs + (leg < n_pairs % n_legs) for leg in range(n_legs)]
    betas = np.concatenate([[0.0], *(np.geomspace(1, _FIRST_BETA, size)[::-1] for size in sizes)])
    return Schedule(np.append(0, np.repeat(range(n_legs), sizes)), betas, np.arange(len(betas)))


def rejections(ladder: Ladder) -> np.ndarray:
    """Of each pair, among the swaps that no wall rules out."""
    pairs = ladder.pairs[: ladder.counts[kernel.N_RUNGS] - 1]
    return np.asarray(pairs[:, kernel.REJECTED] / np.maximum(pairs[:, kernel.N_OPEN], 1))


def next_schedule(ladder: Ladder, n_rungs: int | None) -> Schedule:
    n_old = ladder.counts[kernel.N_RUNGS]
    pairs, legs = ladder.pairs[: n_old - 1], ladder.legs[1:n_old]
    gaps = pairs[:, kernel.LOG_GAPS] / np.maximum(pairs[:, kernel.N_OPEN], 1)
    rates = rejections(ladder)
    barriers = rates * (1 + rates**2 / 3) + 0.5 * np.clip(gaps - _SATURATED, 0, 8) + 1e-6
    totals = np.bincount(legs, barriers)
    wanted = round(totals.sum() / (_REJECTION * (1 + _REJECTION**2 / 3)))
    n_pairs = n_rungs - 1 if n_rungs else min(max(wanted, _FEWEST_PAIRS), 2 * n_old, len(ladder.betas) - 1)
    first = min(max(round(n_pairs * totals[0] / totals.sum()), 1), n_pairs - len(totals) + 1)
    parts = [Schedule(*np.zeros((3, 1), np.int64))]
    for leg, size in enumerate((first, n_pairs - first)[: len(totals)]):
        chosen = np.flatnonzero(legs == leg)
        ends = np.append(0, np.cumsum(barriers[chosen]))
        places = np.interp(np.arange(1, size + 1) / size * ends[-1], ends, np.arange(len(ends)))
        within = np.minimum(places.astype(int), len(chosen) - 1)
        betas = np.append(0, ladder.betas[chosen + 1])
        low, high, share = betas[within], betas[within + 1], places - within
        # Evenly in the log, but from zero only as many decades down as the gap there suggests.
        shift = np.where(low > 0, 0, high / np.expm1(np.clip(gaps[chosen][within], 1e-3, 50)))
        new = (low + shift) * ((high + shift) / (low + shift)) ** share - shift
        new[-1] = 1
        origins = np.maximum(chosen[0] + np.round(places).astype(int), 1)
        # A replica from the start of a leg may have no density along it.
        parts.append(
            Schedule(np.full(size, leg), np.maximum(new, 1e-300), np.maximum(origins, chosen[0] + 1))
        )
    return Schedule(*map(np.concatenate, zip(*parts, strict=True)))


def log_ratio(ladder: Ladder, first_leg: int) -> tuple[float, float]:
    """The log of the posterior's integral over that at the start of a leg, and its standard error."""
    n_rungs, n_sweeps, length = ladder.counts[[kernel.N_RUNGS, kernel.SWEEPS, kernel.BATCH_LENGTH]]
    pairs = ladder.pairs[: n_rungs - 1][ladder.legs[1:n_rungs] >= first_leg].T
    means = ladder.batches[first_leg:, : n_sweeps // length].sum(axis=0) / length
    with np.errstate(all="ignore"):
        ups, downs = (pairs[k] + np.log(pairs[k + 1]) for k in (kernel.UP_SHIFT, kernel.DOWN_SHIFT))
        value = float(np.sum(ups - downs))
    if len(means) < 8 or not np.isfinite(means).all():
        return value, math.inf
    size = min(effective_sizes(means[None, None])[0], len(means)) if np.ptp(means) else 1
    return value, math.sqrt(np.var(means, ddof=1) / size * len(means) * length / n_sweeps)
