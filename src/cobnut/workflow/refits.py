"""The predictive density of rows under fits that did not see their outcomes."""

import math

import numpy as np

from cobnut.inference.methods import SAMPLERS
from cobnut.results.tables.precis import Result
from cobnut.target.model_protocol import GenerativeModel
from cobnut.workflow.batches import fit_many
from cobnut.workflow.blocks import draw_blocks, draws_of, model_of


def refittable(result: Result, caller: str) -> tuple[GenerativeModel, str, str]:
    """The model, its outcome, and the method to fit it by."""
    model, method = model_of(draws_of(result, 1), caller), getattr(result, "method", None)
    if method not in (*SAMPLERS, "quap"):
        raise ValueError(f"{caller} needs a result of a sampler or of quap, to fit again in the same way.")
    if list(model.outcome_widths.values()) != [1]:
        raise ValueError(f"{caller} needs a model with one outcome, which has one value in each row.")
    return model, next(iter(model.outcomes)), method


def lppd_of(model: GenerativeModel, result: Result, outcome: str) -> np.ndarray:
    flat, total = draws_of(result).flat, np.array(-np.inf)
    for block in draw_blocks(lambda some: model.pointwise(some)[outcome], flat):
        total = np.logaddexp(total, np.logaddexp.reduce(block, axis=0))
    return np.asarray(total - math.log(len(flat)))


def held_out(
    result: Result, caller: str, folds: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's log density without its fold, and any problem. A row whose fold is -1 is in none."""
    model, outcome, method = refittable(result, caller)
    rows, found = model.outcome_rows[outcome], np.full(len(folds), np.nan)
    datasets = [model.without_observing(rows[folds == fold]) for fold in range(folds.max() + 1)]
    fits = fit_many(model, datasets, method=method, fixed=result.fixed, seed=int(rng.integers(2**32)))
    if fits.failures:
        raise ValueError(f"A fit without some rows failed: {next(iter(fits.failures.values()))}")
    for fold, fit in enumerate(fits):
        if fit.model.variables != model.variables:
            raise ValueError(f"Without some values of {outcome}, the model has other parameters.")
        found[folds == fold] = lppd_of(model, fit, outcome)[folds == fold]
    problem = f"{len(fits.doubtful)} of the {len(datasets)} fits without some rows failed their checks."
    return found, (problem,) * bool(fits.doubtful)
