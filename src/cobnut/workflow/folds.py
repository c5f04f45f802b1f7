"""Cross-validation by fitting again without each of some folds of the rows."""

import numpy as np

from cobnut.results.draws import Seed
from cobnut.results.tables.precis import Result
from cobnut.support.arguments import whole
from cobnut.target.model_protocol import GenerativeModel
from cobnut.workflow.blocks import beside
from cobnut.workflow.refits import Refits
from cobnut.workflow.scores import Score, observed_in


def _folds(
    model: GenerativeModel, outcome: str, k: int, by: str | None, rng: np.random.Generator
) -> np.ndarray:
    """The fold of each scored row. All the rows of a group are in one."""
    units = model.outcome_rows[outcome] if by is None else beside(model, outcome, by)[0]
    distinct, unit_of_row = np.unique(units, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError(f"kfold needs at least two {'groups' if by else 'rows'}.")
    return np.asarray((rng.permutation(len(distinct)) % k)[unit_of_row])


def kfold(result: Result, k: int = 10, *, by: str | None = None, seed: Seed = 0) -> Score:
    """Cross-validation: each of `k` folds of the rows is scored by a fit that did not see its outcomes.

    With `by`, whole groups are left out, so it scores predictions for new groups. The model is fitted
    again by the result's own method, with default settings. The same `seed` gives two models the same folds.
    """
    refits, rng = Refits(result, "kfold"), np.random.default_rng(seed)
    model, outcome, lppd = refits.model, refits.outcome, refits.lppd(result)
    unseen, problems = refits.held_out(_folds(model, outcome, whole("k", k, 2), by, rng), rng)
    return Score("kfold", lppd, lppd - unseen, observed_in(model, [outcome]), None, problems)
