"""The predictive density of rows under fits that did not see their outcomes."""

import numpy as np

from cobnut.results.tables.precis import Result
from cobnut.workflow.batches import fit_many
from cobnut.workflow.blocks import draws_of, model_of
from cobnut.workflow.scores import lppd_and_variance


class Refits:
    """Of a result's model, by its own method."""

    def __init__(self, result: Result, caller: str) -> None:
        self.model, self._fixed = model_of(draws_of(result, 1), caller), result.fixed
        self._method = getattr(result, "method", "")
        if self._method not in ("nuts", "metropolis", "quap"):
            raise ValueError(
                f"{caller} needs a result of nuts, metropolis or quap, to fit again in the same way."
            )
        if list(self.model.outcome_widths.values()) != [1]:
            raise ValueError(f"{caller} needs a model with one outcome, which has one value in each row.")
        (self.outcome,) = self.model.outcomes

    def lppd(self, result: Result) -> np.ndarray:
        """Of all the rows, whichever of them the result saw."""
        return lppd_and_variance(
            lambda some: self.model.pointwise(some)[self.outcome], draws_of(result).flat
        )[0]

    def held_out(self, folds: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, tuple[str, ...]]:
        """Each row's log density without its fold, and any problem. A row whose fold is -1 is in none."""
        model = self.model
        rows, found = model.outcome_rows[self.outcome], np.full(len(folds), np.nan)
        datasets = [model.without_observing(rows[folds == fold]) for fold in range(folds.max() + 1)]
        fits = fit_many(
            model, datasets, method=self._method, fixed=self._fixed, seed=int(rng.integers(2**32))
        )
        if fits.failures:
            raise ValueError(f"A fit without some rows failed: {next(iter(fits.failures.values()))}")
        for fold, fit in enumerate(fits):
            if fit.model.variables != model.variables:
                raise ValueError(f"Without some values of {self.outcome}, the model has other parameters.")
            found[folds == fold] = self.lppd(fit)[folds == fold]
        problem = f"{len(fits.doubtful)} of the {len(datasets)} fits without some rows failed their checks."
        return found, (problem,) * bool(fits.doubtful)
