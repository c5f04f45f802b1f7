"""Estimates of out-of-sample deviance: WAIC, and leave-one-out by Pareto-smoothed importance sampling."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cobnut.results.draws import Seed
from cobnut.results.tables.precis import Result
from cobnut.results.tables.table import Table
from cobnut.support.text import Names, as_list, listing, unknown_name
from cobnut.workflow.blocks import Evaluate, draw_blocks, draws_of, model_of, row_blocks

if TYPE_CHECKING:
    import pandas as pd

_MIN_DRAWS = 100


class ScoreWarning(UserWarning):
    """A few observations sway the posterior so much that the score is unreliable."""


class Score(NamedTuple):
    """A score on the deviance scale, -2 (lppd - penalty): smaller is better. `float(score)` is its value."""

    method: str
    pointwise_lppd: np.ndarray
    pointwise_penalty: np.ndarray
    observed: dict[str, np.ndarray]
    pareto_k: np.ndarray | None = None
    problems: tuple[str, ...] = ()

    @property
    def pointwise(self) -> np.ndarray:
        """Each observation's part of the score."""
        return np.asarray(-2 * (self.pointwise_lppd - self.pointwise_penalty))

    @property
    def score(self) -> float:
        """The sum of `pointwise`."""
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        """The standard error of the score."""
        return standard_error(self.pointwise)

    @property
    def lppd(self) -> float:
        """The log pointwise predictive density."""
        return float(self.pointwise_lppd.sum())

    @property
    def penalty(self) -> float:
        """The effective number of parameters."""
        return float(self.pointwise_penalty.sum())

    def __float__(self) -> float:
        return self.score

    def table(self) -> Table:
        """What the score prints as."""
        figures = {"score": [self.score], "se": [self.se], "lppd": [self.lppd], "penalty": [self.penalty]}
        return Table(
            [self.method.upper()], figures, notes=self.problems, formats=dict.fromkeys(figures, ".2f")
        )

    def to_pandas(self) -> pd.DataFrame:
        """One row for each observation."""
        columns = {"score": self.pointwise, "lppd": self.pointwise_lppd, "penalty": self.pointwise_penalty}
        if self.pareto_k is not None:
            columns["pareto_k"] = self.pareto_k
        return Table(_row_labels(self.observed, range(len(self.pointwise))), columns).to_pandas()

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def standard_error(pointwise: np.ndarray) -> float:
    """Of the sum of the terms."""
    return math.sqrt(len(pointwise) * pointwise.var(ddof=1)) if len(pointwise) > 1 else math.nan


def waic(result: Result, *, outcomes: Names = None, n: int | None = None, seed: Seed = None) -> Score:
    """The widely applicable information criterion, over all outcomes or the named ones."""
    evaluate, flat, observed = _pointwise(result, "waic", outcomes, n, seed)
    count, log_total, mean, squares = 0, np.array(-np.inf), np.array(0.0), np.array(0.0)
    for block in draw_blocks(evaluate, flat):
        # Chan's update of a mean and a sum of squares, which does not lose a small variance to rounding.
        block_mean = block.mean(axis=0)
        shift, share = block_mean - mean, len(block) / (count + len(block))
        squares = squares + ((block - block_mean) ** 2).sum(axis=0) + shift**2 * count * share
        count, mean = count + len(block), mean + shift * share
        log_total = np.logaddexp(log_total, _log_sum_exp(block, axis=0))
    return Score("waic", log_total - math.log(count), squares / (count - 1), observed)


def psis(result: Result, *, outcomes: Names = None, n: int | None = None, seed: Seed = None) -> Score:
    """Leave-one-out cross-validation. It warns about observations whose Pareto k is too high to trust."""
    evaluate, flat, observed = _pointwise(result, "psis", outcomes, n, seed)
    figures = [_leave_one_out(rows) for rows in row_blocks(evaluate, flat)]
    lppd, elpd, k = np.hstack(figures)
    limit = min(1 - 1 / math.log10(len(flat)), 0.7)
    problems: tuple[str, ...] = ()
    if len(high := np.flatnonzero(k > limit)):
        worst = _row_labels(observed, high[np.argsort(-k[high])])
        problems = (
            f"Pareto k is above {limit:.2f} for {listing(worst)}, so the score may be too good. "
            "Look at these rows, and consider a likelihood with heavier tails.",
        )
        warnings.warn(problems[0], ScoreWarning, stacklevel=2)
    return Score("psis", lppd, lppd - elpd, observed, k, problems)


def _leave_one_out(rows: np.ndarray) -> np.ndarray:
    """The lppd, the leave-one-out lppd and the Pareto k of each row of log likelihoods."""
    from arviz_stats.base.array import array_stats

    log_weights, k = -rows - _log_sum_exp(-rows, axis=1)[:, None], np.full(len(rows), -np.inf)
    # ArviZ refuses a row whose largest ratios are all equal. Such a row has no tail to smooth.
    tail = min(rows.shape[1] // 5, int(3 * math.sqrt(rows.shape[1]))) - 1
    lowest = np.partition(rows, tail, axis=1)
    varied = lowest[:, tail] - lowest[:, :tail].min(axis=1) > 1e-12
    if varied.any():
        with np.errstate(all="ignore"):
            log_weights[varied], k[varied] = array_stats.psislw(rows[varied])  # type: ignore[no-untyped-call]
    lppd = _log_sum_exp(rows, axis=1) - math.log(rows.shape[1])
    return np.vstack([lppd, _log_sum_exp(rows + log_weights, axis=1), np.where(np.isnan(k), np.inf, k)])


def _log_sum_exp(values: np.ndarray, axis: int) -> np.ndarray:
    """For finite values, which lets it be several times faster than SciPy's."""
    top = values.max(axis=axis, keepdims=True)
    return np.asarray(np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis))


def _pointwise(
    result: Result, caller: str, outcomes: Names, n: int | None, seed: Seed
) -> tuple[Evaluate, np.ndarray, dict[str, np.ndarray]]:
    draws = draws_of(result, n, seed)
    model = model_of(draws, caller)
    if len(draws.flat) < _MIN_DRAWS:
        raise ValueError(f"{caller} needs at least {_MIN_DRAWS} draws, not {len(draws.flat)}.")
    names = as_list(model.outcomes if outcomes is None else outcomes)
    if not names:
        raise ValueError(f"{caller} needs a model with an observed outcome.")
    for name in names:
        if name not in model.outcomes:
            raise ValueError(unknown_name("outcome", name, model.outcomes))
    # Sorted, so that two models with their lines in another order have their terms in the same one.
    observed = {name: model.outcomes[name] for name in sorted(names)}

    def evaluate(flat: np.ndarray) -> np.ndarray:
        terms = model.pointwise(flat)
        block = np.hstack([terms[name] for name in observed])
        if not np.isfinite(block).all():
            rows = _row_labels(observed, np.flatnonzero(~np.isfinite(block).all(axis=0)))
            raise ValueError(
                f"Some draws make {listing(rows)} impossible, so {caller} is infinite. Use cn.nuts."
            )
        return block

    return evaluate, draws.flat, observed


def _row_labels(observed: dict[str, np.ndarray], positions: Iterable[int]) -> list[str]:
    """Such as weight[17], counting from 1 as a model does."""
    labels = [f"{name}[{row}]" for name, values in observed.items() for row in range(1, len(values) + 1)]
    return [labels[position] for position in positions]
