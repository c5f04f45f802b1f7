"""Estimates of out-of-sample deviance: WAIC, and leave-one-out by Pareto-smoothed importance sampling."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cobnut.results.draws import Draws, Seed, evenly_spaced
from cobnut.results.fit import Fit
from cobnut.results.tables.precis import Result
from cobnut.results.tables.table import Table
from cobnut.support.text import Names, as_list, listing, unknown_name
from cobnut.target.model_protocol import GenerativeModel, row_numbers
from cobnut.workflow.blocks import Evaluate, draw_blocks, draws_of, model_of, row_blocks
from cobnut.workflow.leave_one_out import leave_one_out

if TYPE_CHECKING:
    import pandas as pd

    from cobnut.workflow.pointwise import Source

_MIN_DRAWS = 100
_MAX_REFITS = 100
_MAX_PENALTY = 0.4  # of one observation (Vehtari, Gelman and Gabry, 2017)


class ScoreWarning(UserWarning):
    """A few observations sway the posterior so much that the score is unreliable."""


class Observed(dict[str, np.ndarray]):
    """The values that are scored, by outcome. `rows` has the number in the data of each, from 1."""

    rows: dict[str, np.ndarray]
    widths: dict[str, int]  # how many values each row has
    is_every_row: bool
    is_known = True  # a function shows its terms, but not the values behind them

    def labels(self, positions: Iterable[int]) -> list[str]:
        """Such as weight[17], or Y[17,2] for a matrix."""
        cells = [(name, row) for name, rows in self.rows.items() for row in rows.tolist()]

        def label(name: str, number: int) -> str:
            row, column = divmod(number - 1, width := self.widths[name])
            return f"{name}[{row + 1}{f',{column + 1}' * (width > 1)}]"

        return [label(*cells[position]) for position in positions]


class Score(NamedTuple):
    """A score on the deviance scale, -2 (lppd - penalty): smaller is better. `float(score)` is its value."""

    method: str
    pointwise_lppd: np.ndarray
    pointwise_penalty: np.ndarray
    observed: Observed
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
        return Table(self.observed.labels(range(len(self.pointwise))), columns).to_pandas()

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def standard_error(pointwise: np.ndarray) -> float:
    """Of the sum of the terms."""
    return math.sqrt(len(pointwise) * pointwise.var(ddof=1)) if len(pointwise) > 1 else math.nan


def lppd_and_variance(evaluate: Evaluate, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the draws: the log of each row's mean likelihood, and the variance of its log likelihood."""
    count, log_total, mean, squares = 0, np.array(-np.inf), np.array(0.0), np.array(0.0)
    for block in draw_blocks(evaluate, flat):
        # Chan's update of a mean and a sum of squares, which does not lose a small variance to rounding.
        block_mean = block.mean(axis=0)
        shift, share = block_mean - mean, len(block) / (count + len(block))
        squares = squares + ((block - block_mean) ** 2).sum(axis=0) + shift**2 * count * share
        count, mean = count + len(block), mean + shift * share
        log_total = np.logaddexp(log_total, log_sum_exp(block, axis=0))
    return log_total - math.log(count), squares / (count - 1)


def waic(
    result: Result,
    *,
    outcomes: Names = None,
    log_likelihood: Source = None,
    n: int | None = None,
    seed: Seed = None,
) -> Score:
    """The widely applicable information criterion, over all outcomes or the named ones.

    It warns about observations whose part of the penalty is too large to trust.

    A plain function gives its terms by returning `log_density, {"log_likelihood": terms}`. Or
    `log_likelihood` names another of its derived values, or is a function of the parameters that gives them.
    """
    evaluate, flat, observed = _pointwise(result, "waic", outcomes, log_likelihood, n, seed)
    lppd, penalty = lppd_and_variance(evaluate, flat)
    advice = "PSIS copes with more, and says when it does not."
    problems = _problems("WAIC's penalty", penalty, _MAX_PENALTY, observed, advice)
    return Score("waic", lppd, penalty, observed, problems=problems)


def psis(
    result: Result,
    *,
    outcomes: Names = None,
    log_likelihood: Source = None,
    n: int | None = None,
    refit: bool = False,
    seed: Seed = None,
) -> Score:
    """Leave-one-out cross-validation. It warns about observations whose Pareto k is too high to trust.

    With `refit`, each of those is scored instead by a fit without it, and its k is given as 0. A plain
    function's terms are found as for `waic`.
    """
    n_chains = result.n_chains if isinstance(result, Fit) else None
    evaluate, flat, observed = _pointwise(result, "psis", outcomes, log_likelihood, n, seed)
    if refit and not observed.is_known:
        raise ValueError("refit=True leaves rows out of a cn.Model, and cannot do so for a function's terms.")
    lppd, elpd, k = np.hstack([leave_one_out(rows, n_chains) for rows in row_blocks(evaluate, flat)])
    limit = min(1 - 1 / math.log10(len(flat)), 0.7)
    problems: tuple[str, ...] = ()
    if refit and (is_high := k > limit).any():
        from cobnut.workflow.refits import Refits

        if (count := is_high.sum()) > _MAX_REFITS:
            raise ValueError(f"{count:,} rows have a high Pareto k. Past {_MAX_REFITS}, use cn.kfold.")
        folds = np.where(is_high, np.cumsum(is_high) - 1, -1)
        exact, problems = Refits(result, "refit=True").held_out(folds, np.random.default_rng(seed or 0))
        elpd, k = np.where(is_high, exact, elpd), np.where(is_high, 0.0, k)
    advice = "Look at these rows, and consider a likelihood with heavier tails, or refit=True."
    problems += _problems("Pareto k", k, limit, observed, advice)
    return Score("psis", lppd, lppd - elpd, observed, k, problems)


def _problems(
    what: str, figures: np.ndarray, limit: float, observed: Observed, advice: str
) -> tuple[str, ...]:
    if not len(high := np.flatnonzero(figures > limit)):
        return ()
    worst = observed.labels(high[np.argsort(-figures[high], kind="stable")])
    problem = f"{what} is above {limit:.2f} for {listing(worst)}, so the score may be too good. {advice}"
    warnings.warn(problem, ScoreWarning, stacklevel=3)
    return (problem,)


def log_sum_exp(values: np.ndarray, axis: int) -> np.ndarray:
    """For finite values, which lets it be several times faster than SciPy's."""
    top = values.max(axis=axis, keepdims=True)
    return np.asarray(np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis))


def observed_in(model: GenerativeModel, names: Iterable[str]) -> Observed:
    # Sorted, so that two models with their lines in another order have their terms in the same one.
    observed = Observed({name: model.outcomes[name] for name in sorted(names)})
    numbers, data = row_numbers(model), model.dataset
    observed.rows = {name: numbers[name] for name in observed}
    observed.widths = model.outcome_widths
    every_row = np.arange(max(map(data.length, data.names), default=0)) + 1
    observed.is_every_row = all(np.array_equal(rows, every_row) for rows in observed.rows.values())
    return observed


def _pointwise(
    result: Result, caller: str, outcomes: Names, source: Source, n: int | None, seed: Seed
) -> tuple[Evaluate, np.ndarray, Observed]:
    """What gives the terms, the rows that it takes, and what the terms are of."""
    kept: np.ndarray | slice | None = None
    if isinstance(result, Fit):
        kept = evenly_spaced(len(result.flat), n)
        if (
            caller == "psis" and n is not None
        ):  # chains are thinned alike, so that autocorrelation can be told
            each = evenly_spaced(result.n_samples, math.ceil(n / result.n_chains))
            kept = np.arange(len(result.flat)).reshape(result.n_samples, -1)[each].ravel()
        draws = draws_of(Draws(result.flat[kept], result.variables, result.target))
    else:
        draws = draws_of(result, n, seed)
    if len(draws.flat) < _MIN_DRAWS:
        raise ValueError(f"{caller} needs at least {_MIN_DRAWS} draws, not {len(draws.flat)}.")
    if draws.model and source is None:
        (terms, observed), rows = _of_model(model_of(draws, caller), caller, outcomes), draws.flat
    elif outcomes is not None:
        raise ValueError("outcomes= picks among a model's lines. Here, give only the terms to be scored.")
    else:
        from cobnut.workflow.pointwise import terms_of

        terms, rows = terms_of(result, draws, kept, source, caller)
        observed = _unseen(terms(rows[:1]).shape[1])

    def evaluate(some: np.ndarray) -> np.ndarray:
        block = terms(some)
        if not np.isfinite(block).all():
            labels = observed.labels(np.flatnonzero(~np.isfinite(block).all(axis=0)))
            raise ValueError(
                f"Some draws make {listing(labels)} impossible, so {caller} is infinite. Use cn.nuts."
            )
        return block

    return evaluate, rows, observed


def _of_model(model: GenerativeModel, caller: str, outcomes: Names) -> tuple[Evaluate, Observed]:
    names = as_list(model.outcomes if outcomes is None else outcomes)
    if not names:
        raise ValueError(f"{caller} needs a model with an observed outcome.")
    for name in names:
        if name not in model.outcomes:
            raise ValueError(unknown_name("outcome", name, model.outcomes))
    observed = observed_in(model, names)

    def terms(flat: np.ndarray) -> np.ndarray:
        found = model.pointwise(flat)
        return np.hstack([found[name] for name in observed]) if len(observed) > 1 else found[names[0]]

    return terms, observed


def _unseen(count: int) -> Observed:
    """A function's terms, which are numbered from 0 as its arrays are."""
    name = "log_likelihood"
    observed = Observed({name: np.full(count, np.nan)})
    observed.rows, observed.widths = {name: np.arange(count)}, {name: 1}
    observed.is_every_row, observed.is_known = True, False
    return observed
