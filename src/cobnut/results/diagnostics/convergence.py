"""Rank-normalised split R-hat, effective sample sizes and Monte Carlo errors.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). They run after
every fit, so one native call takes many columns, and comes back only for one that needs NumPy's help.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.kernel import unchecked_kernel
from cobnut.results.diagnostics import ranks as ranks
from cobnut.results.diagnostics.effective_size import UNFINISHED, effective_size, effective_sizes, variances
from cobnut.support.parallel import on_threads

MIN_DRAWS = 4
TAIL_PROBABILITY = 0.05

# The series derived from each column. R-hat is wanted of the last two, an ESS of the first three.
_LOWER_TAIL, _UPPER_TAIL, _BULK, _FOLDED = range(4)
# The figures of a column, after the three effective sizes.
_RHAT, _MEAN, _SD = range(3, 6)

# Columns are transposed in groups of about this many draws. Fewer are not worth a thread.
_GROUP_DRAWS = 65_536
_FEWEST_DRAWS_PER_THREAD = 12_000


class Convergence:
    """One entry per column in each array. All but `mean` and `sd` are NaN where some chain never moves."""

    def __init__(self, draws: np.ndarray, figures: np.ndarray) -> None:
        self._draws = draws
        columns: list[np.ndarray] = list(figures.T.copy())
        lower_tail, upper_tail, self.ess_bulk, self.rhat, self.mean, self.sd = columns
        self.ess_tail: np.ndarray = np.minimum(lower_tail, upper_tail)

    @property
    def mcse_mean(self) -> np.ndarray:
        return self._errors[:, 0]

    @property
    def mcse_sd(self) -> np.ndarray:
        return self._errors[:, 1]

    @cached_property
    def _errors(self) -> np.ndarray:
        errors = np.full((len(self.sd), 2), np.nan)
        for column in np.flatnonzero(~np.isnan(self.rhat)):
            # In units of the sd, so that fourth powers cannot overflow.
            values = (_halves(self._draws[:, :, column].T) - self.mean[column]) / self.sd[column]
            ess_of_mean, ess_of_variance = effective_sizes(np.array([values, values**2]))
            errors[column] = ess_of_mean**-0.5, np.std(values**2) / math.sqrt(ess_of_variance) / 2
        return np.asarray(errors * self.sd[:, None])


def convergence(draws: np.ndarray, n_threads: int = 1) -> Convergence:
    """Diagnostics of draws laid out (n_samples, n_chains, dim)."""
    draws = np.asarray(draws, dtype=np.float64)
    if draws.ndim != 3:
        raise ValueError(f"draws must have shape (n_samples, n_chains, dim), not {draws.shape}")
    n_samples, n_chains, dim = draws.shape
    figures = np.full((dim, _SD + 1), np.nan)
    if draws.size:
        n_threads = max(1, min(n_threads, dim, draws.size // _FEWEST_DRAWS_PER_THREAD))
        width = max(1, min(_GROUP_DRAWS // (n_samples * n_chains), math.ceil(dim / n_threads)))
        groups = iter([slice(first, first + width) for first in range(0, dim, width)])
        scores = ranks.normal_scores(max(2 * n_chains * (n_samples // 2), 1))
        on_threads(lambda _: _summarise(draws, groups, scores, figures), n_threads)
    return Convergence(draws, figures)


def relative_efficiency(draws: np.ndarray) -> np.ndarray:
    """For each series laid out (series, draw, chain), the effective size for its mean over its size."""
    count, n_samples, n_chains = draws.shape
    if n_samples < 2 * MIN_DRAWS:
        return np.ones(count)
    sizes = np.empty(count)
    _quick_sizes(np.ascontiguousarray(draws, float), sizes)
    for slow in np.flatnonzero(sizes == UNFINISHED):
        sizes[slow] = effective_sizes(_halves(draws[slow].T)[None])[0]
    return np.asarray(sizes / (n_samples * n_chains))


@unchecked_kernel
def _quick_sizes(draws: np.ndarray, sizes: np.ndarray) -> None:
    means = np.empty(2 * draws.shape[2])
    series = np.empty(len(means) * (draws.shape[1] // 2))
    for number in range(len(draws)):
        _split(draws[number].T, series)
        within, overall = variances(series, means)
        sizes[number] = effective_size(series, means, within, overall, means[:0])


def _halves(chains: np.ndarray) -> np.ndarray:
    """Each chain as two, without the middle draw of an odd number."""
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]], axis=1).reshape(-1, half)


class _Scratch(NamedTuple):
    """What the kernel leaves behind of the column it stopped at."""

    values: np.ndarray
    order: np.ndarray
    series: np.ndarray


def _summarise(draws: np.ndarray, groups: Iterator[slice], scores: np.ndarray, figures: np.ndarray) -> None:
    n_halves, half = 2 * draws.shape[1], draws.shape[0] // 2
    n = n_halves * half
    scratch = _Scratch(np.empty(n), np.empty(n, dtype=np.int64), np.empty((_FOLDED + 1, n)))
    for group in groups:
        # Two copies are faster than one, since the first reads whole cache lines.
        columns, out = draws[:, :, group].copy().T.copy(), figures[group]
        column, is_sorted = 0, False
        while (column := _native_part(columns, column, is_sorted, scores, scratch, out)) < len(columns):
            is_sorted = bool(np.isnan(out[column, _RHAT]))
            if is_sorted:
                scratch.order[:] = np.argsort(scratch.values)
            else:
                slow = np.flatnonzero(out[column, :_FOLDED] == UNFINISHED)
                out[column, slow] = effective_sizes(scratch.series[slow].reshape(-1, n_halves, half))
                column += 1


@unchecked_kernel
def _native_part(
    columns: np.ndarray, first: int, is_sorted: bool, scores: np.ndarray, scratch: _Scratch, out: np.ndarray
) -> int:
    """Fill `out` from columns laid out (column, chain, draw), starting with `first`.

    Returns early, with the column's number, if it must be sorted by NumPy or needs an FFT.
    """
    values, order, _ = scratch
    n, n_halves = len(values), 2 * columns.shape[1]
    ranker, means = ranks.Ranker(n), np.empty(n_halves)
    column, goes_on = first, True
    while goes_on and column < len(columns):  # a `return` in it would make the compiler trace it twice
        mean, sd, all_move = _moments(columns[column])
        out[column, _MEAN], out[column, _SD] = mean, sd
        if columns.shape[2] >= MIN_DRAWS and all_move and 0 < sd < math.inf:
            _split(columns[column], values)
            if is_sorted and column == first:
                ranker.adopt(values, order)
            else:
                goes_on = ranker.sort(values, order, mean, sd)
            if goes_on:
                goes_on = _rank_figures(ranker, scores, scratch, means, out[column])
        column += int(goes_on)
    return column


def _rank_figures(
    ranker: ranks.Ranker, scores: np.ndarray, scratch: _Scratch, means: np.ndarray, out: np.ndarray
) -> bool:
    """Of one sorted column. Says whether it could finish without an FFT."""
    (values, order, series), n = scratch, len(scratch.values)
    ranker.score(order, scores, series[_BULK], series[_FOLDED])
    lower = ranker.ascending[int((n - 1) * TAIL_PROBABILITY)]
    upper = ranker.ascending[int((n - 1) * (1 - TAIL_PROBABILITY))]
    for i in range(n):
        series[_LOWER_TAIL, i] = 1.0 if values[i] <= lower else 0.0
        series[_UPPER_TAIL, i] = 1.0 if values[i] <= upper else 0.0

    rhat, finished = 0.0, True
    for kind in range(len(series)):
        within, overall = variances(series[kind], means)
        if kind >= _BULK and overall > 0:
            rhat = max(rhat, math.sqrt(overall / within))
        if kind < _FOLDED:
            out[kind] = effective_size(series[kind], means, within, overall, means[:0])
            finished = finished and out[kind] != UNFINISHED
    out[_RHAT] = rhat
    return finished


def _moments(chains: np.ndarray) -> tuple[float, float, bool]:
    mean = float(np.mean(chains))
    all_move = True
    for chain in range(len(chains)):
        all_move = all_move and np.sum(np.abs(chains[chain] - chains[chain, 0])) > 0
    return mean, math.sqrt(np.sum((chains - mean) ** 2) / (chains.size - 1)), all_move


def _split(chains: np.ndarray, out: np.ndarray) -> None:
    """`_halves`, end to end in `out`."""
    length = chains.shape[1]
    half = length // 2
    for part in range(2 * len(chains)):
        for i in range(half):
            out[part * half + i] = chains[part // 2, part % 2 * (length - half) + i]
