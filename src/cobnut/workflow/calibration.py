"""Simulation-based calibration: does a method recover parameters drawn from the model's own prior?

If it does, the rank of each true value among the posterior draws is uniform.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

from cobnut.results.draws import check_count
from cobnut.results.table import Table
from cobnut.results.text import listing
from cobnut.target.variables import Variables
from cobnut.workflow.batches import fit_many
from cobnut.workflow.blocks import draws_of

FALSE_ALARM_RATE = 0.01
N_RANKED_DRAWS = 99
_MIN_SIMULATIONS = 20


class Calibration:
    """`ranks` is (simulations, parameters), each from 0 to 99. `table` has the tests behind `ok`."""

    def __init__(
        self, variables: Variables, ranks: np.ndarray, failures: dict[int, str], rng: np.random.Generator
    ) -> None:
        self.variables, self.ranks, self.failures = variables, ranks, failures
        names, n = variables.names, len(ranks)
        # Spread over its unit of width, a uniform rank is exactly uniform, so these tests are exact.
        uniform = (ranks + rng.random(ranks.shape)) / (N_RANKED_DRAWS + 1)
        scores = special.ndtri(uniform)
        shift, spread = scores.mean(axis=0), scores.var(axis=0, ddof=1)
        too_narrow = special.chdtrc(n - 1, (n - 1) * spread)
        p_values = np.array(
            [
                2 * special.stdtr(n - 1, -np.abs(shift) * np.sqrt(n / spread)),
                2 * np.minimum(too_narrow, 1 - too_narrow),
                stats.ks_1samp(uniform, stats.uniform.cdf, axis=0).pvalue,
            ]
        )
        failed = p_values < FALSE_ALARM_RATE / p_values.size
        findings = np.select(
            list(failed),
            [
                np.where(shift > 0, "estimates too low", "estimates too high"),
                np.where(spread > 1, "intervals too narrow", "intervals too wide"),
                "wrong shape",
            ],
            "",
        )
        self.miscalibrated = [name for name, finding in zip(names, findings, strict=True) if finding]
        adjusted = np.minimum(1, p_values.min(axis=0) * p_values.size)
        columns = {"bias": -shift, "error": np.sqrt(spread), "p": adjusted, "finding": findings}
        notes = [
            "bias and error are in posterior sds; they should be 0 and 1. p allows for the number of tests."
        ]
        self.table = Table(names, columns, notes=notes, formats={"bias": ".2f", "error": ".2f", "p": ".3f"})

    @property
    def ok(self) -> bool:
        """A sound method fails by chance at most once in a hundred times."""
        return not self.miscalibrated and not self.failures

    @property
    def verdict(self) -> str:
        n = len(self.ranks)
        if self.miscalibrated:
            sentence = f"Not calibrated for {listing(self.miscalibrated)}, in {n:,} simulations."
        else:
            sentence = f"No sign of miscalibration in {n:,} simulations."
        if self.failures:
            sentence += f" But {len(self.failures):,} more failed, which may skew the ranks; see .failures."
        return sentence

    def plot(self, pars: Any = None, **options: Any) -> Any:
        from cobnut.plots import calibration

        return calibration(self, pars, **options)

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.table}"

    def _repr_html_(self) -> str:
        from html import escape

        return f"<p><b>{escape(self.verdict)}</b></p>{self.table._repr_html_()}"


def calibrate(
    model: Any, n_simulations: int = 200, *, method: str = "nuts", seed: int | None = None, **options: Any
) -> Calibration:
    """Simulate outcomes from the prior at the model's own predictors, fit each set, and test the ranks.

    `options`, such as `executor=` or `n_samples=`, go to `fit_many`.
    """
    if not hasattr(model, "prior_draws"):
        raise TypeError(f"calibrate simulates data, so it needs a cn.Model, not {type(model).__name__}.")
    if check_count("n_simulations", n_simulations) < _MIN_SIMULATIONS:
        raise ValueError(f"n_simulations must be at least {_MIN_SIMULATIONS}, not {n_simulations}.")
    rng = np.random.default_rng(seed)
    truths = model.prior_draws(n_simulations, rng)
    simulated = model.simulate(truths, rng=rng)
    datasets = [
        model.data | {name: values[k] for name, values in simulated.items()} for k in range(n_simulations)
    ]
    batch = fit_many(model, datasets, method=method, seed=int(rng.integers(2**32)), **options)

    names, failures, ranks = model.variables.names, dict(batch.failures), []
    for k, (result, truth) in enumerate(zip(batch, truths, strict=True)):
        if result is None:
            continue
        try:
            ranks.append(_ranks(result, names, truth, rng))
        except ValueError as error:
            failures[k] = str(error)
    if len(ranks) < _MIN_SIMULATIONS:
        raise ValueError(f"Only {len(ranks)} simulations could be fitted. {next(iter(failures.values()))}")
    return Calibration(model.variables, np.array(ranks), failures, rng)


def _ranks(result: Any, names: list[str], truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    draws = draws_of(result, N_RANKED_DRAWS)
    if draws.names[: len(names)] != names or len(draws.flat) < N_RANKED_DRAWS:
        raise ValueError(
            f"A fit must have the model's parameters, and at least {N_RANKED_DRAWS} draws of them."
        )
    values = draws.flat[:, : len(names)]
    # Ties, as of a discrete parameter or a correlation's diagonal, are broken at random.
    tied = np.isclose(values, truth, rtol=1e-12, atol=0)
    return np.asarray(((values < truth) & ~tied).sum(axis=0) + rng.integers(tied.sum(axis=0) + 1))
