"""Cross-validation by fitting again without each of some folds of the rows."""

import math

import numpy as np

from cobnut.results.draws import Seed
from cobnut.results.tables.precis import Result
from cobnut.support.arguments import whole
from cobnut.support.text import unknown_name
from cobnut.target.model_protocol import GenerativeModel
from cobnut.workflow.batches import fit_many
from cobnut.workflow.blocks import draw_blocks, draws_of, model_of
from cobnut.workflow.scores import Score, log_sum_exp, observed_in


def _folds(
    model: GenerativeModel, outcome: str, k: int, by: str | None, rng: np.random.Generator
) -> np.ndarray:
    """The fold of each scored row. All the rows of a group are in one."""
    units = rows = model.outcome_rows[outcome]
    if by is not None:
        columns = model.predictors(outcome)
        if by not in columns or columns[by].values.ndim != 1:
            raise ValueError(unknown_name("predictor", by, columns))
        units = columns[by].values[rows]
    distinct, unit_of_row = np.unique(units, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError(f"kfold needs at least two {'groups' if by else 'rows'}.")
    return np.asarray((rng.permutation(len(distinct)) % k)[unit_of_row])


def _lppd(model: GenerativeModel, result: Result, outcome: str) -> np.ndarray:
    flat, total = draws_of(result).flat, np.array(-np.inf)
    for block in draw_blocks(lambda some: model.pointwise(some)[outcome], flat):
        total = np.logaddexp(total, log_sum_exp(np.maximum(block, -1e300), axis=0))
    return np.asarray(total - math.log(len(flat)))


def kfold(result: Result, k: int = 10, *, by: str | None = None, seed: Seed = 0) -> Score:
    """Cross-validation: each of `k` folds of the rows is scored by a fit that did not see its outcomes.

    With `by`, whole groups are left out, so it scores predictions for new groups. The model is fitted
    again by the result's own method, with default settings. The same `seed` gives two models the same folds.
    """
    model, rng = model_of(draws_of(result, 1), "kfold"), np.random.default_rng(seed)
    method = getattr(result, "method", None)
    if method not in ("nuts", "metropolis", "quap"):
        raise ValueError("kfold needs a result of nuts, metropolis or quap, to fit again in the same way.")
    if list(model.outcome_widths.values()) != [1]:
        raise ValueError("kfold needs a model with one outcome, which has one value in each row.")
    (outcome,) = model.outcomes
    folds, rows = _folds(model, outcome, whole("k", k, 2), by, rng), model.outcome_rows[outcome]
    datasets = [model.without_observing(rows[folds == fold]) for fold in range(folds.max() + 1)]
    fits = fit_many(model, datasets, method=method, seed=int(rng.integers(2**32)))
    if fits.failures:
        raise ValueError(f"A fold could not be fitted: {next(iter(fits.failures.values()))}")
    held_out = np.empty(len(rows))
    for fold, fit in enumerate(fits):
        if fit.model.variables != model.variables:
            raise ValueError(f"Without some values of {outcome}, the model has other parameters.")
        held_out[folds == fold] = _lppd(model, fit, outcome)[folds == fold]
    doubtful = [f"{len(fits.doubtful)} of the fits without a fold failed their checks."] * bool(fits.doubtful)
    lppd = _lppd(model, result, outcome)
    return Score("kfold", lppd, lppd - held_out, observed_in(model, [outcome]), None, tuple(doubtful))
