"""Simulation-based calibration: does a method recover parameters drawn from the model's own prior?

If it does, the rank of each true value among the posterior draws is uniform. So is the rank of the log
likelihood, which alone exposes a method that ignores the data or gets only the margins right.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

import numpy as np
from scipy import special, stats

from cobnut.inference.methods import SAMPLERS
from cobnut.inference.options import MethodOptions, RunOptions
from cobnut.results import shortcuts
from cobnut.results.draws import check_count
from cobnut.results.shortcuts import Canvas
from cobnut.results.tables.precis import Result
from cobnut.results.tables.table import Table
from cobnut.support.text import Names, listing
from cobnut.target.model_protocol import GenerativeModel, is_model
from cobnut.target.variables import Variable, Variables
from cobnut.workflow.batches import fit_many
from cobnut.workflow.blocks import draws_of, model_of
from cobnut.workflow.predictions import prior_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FALSE_ALARM_RATE = 0.01
N_RANKED_DRAWS = 99
LOG_LIKELIHOOD = "log likelihood"
_MIN_SIMULATIONS = 20
# Ranks among correlated draws pile up at both ends, so a sampler runs until the ranked ones are far apart.
_MIN_ESS = 2 * N_RANKED_DRAWS


class BatchOptions(MethodOptions, RunOptions):
    pass


class Calibration:
    """`ranks` is (simulations, quantities), each from 0 to 99. `table` has the tests behind `ok`.

    `p_value` is the smallest in the table, and `fits` has the result for each simulation.
    """

    def __init__(
        self,
        variables: Variables,
        ranks: np.ndarray,
        failures: dict[int, str],
        rng: np.random.Generator,
        fits: Sequence[Result | None] = (),
    ) -> None:
        self.variables, self.ranks, self.failures, self.fits = variables, ranks, failures, fits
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
        self.p_value = float(adjusted.min())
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
        """`ok` as a sentence."""
        n = len(self.ranks)
        if self.miscalibrated:
            sentence = f"Not calibrated for {listing(self.miscalibrated)}, in {n:,} simulations."
        else:
            sentence = f"No sign of miscalibration in {n:,} simulations."
        if self.failures:
            sentence += f" But {len(self.failures):,} more failed, which may skew the ranks; see .failures."
        return sentence

    def plot(self, pars: Names = None, *, ax: Canvas = None) -> Figure:
        """Short for `cn.plots.calibration`."""
        return shortcuts.calibration(self, pars, ax=ax)

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self.table}"

    def _repr_html_(self) -> str:
        return self.table._html_under(self.verdict)


def calibrate(
    model: GenerativeModel,
    n_simulations: int = 200,
    *,
    method: str = "nuts",
    simulator: GenerativeModel | None = None,
    seed: int | None = None,
    **options: Unpack[BatchOptions],
) -> Calibration:
    """Simulate outcomes from the prior at the model's own predictors, fit each set, and test the ranks.

    With `simulator`, a model with the same parameters and outcomes, the truth comes from that instead.
    `options`, such as `executor=` or `n_samples=`, go to `fit_many`.
    """
    simulator = model if simulator is None else simulator
    for each in (model, simulator):
        if not is_model(each):
            raise TypeError(f"calibrate simulates data, so it needs a cn.Model, not {type(each).__name__}.")
    if (
        model.replicable_outcomes() != simulator.replicable_outcomes()
        or model.variables.names != simulator.variables.names
    ):
        raise ValueError("simulator must have the model's parameters, in its order, and its outcomes.")
    if check_count("n_simulations", n_simulations) < _MIN_SIMULATIONS:
        raise ValueError(f"n_simulations must be at least {_MIN_SIMULATIONS}, not {n_simulations}.")
    if options.get("fixed"):
        raise ValueError("calibrate draws every parameter from its prior. Write fixed values into the model.")
    rng = np.random.default_rng(seed)
    truths = prior_rows(simulator, n_simulations, rng)
    datasets = [model.dataset.replacing(columns) for columns in simulator.replicate(truths, rng)]
    if method in SAMPLERS:
        options.setdefault("min_ess", _MIN_ESS)
    fits = fit_many(model, datasets, method=method, seed=int(rng.integers(2**32)), **options)

    failures, ranks = dict(fits.failures), []
    for k, (result, truth) in enumerate(zip(fits, truths, strict=True)):
        if result is None:
            continue
        try:
            ranks.append(_ranks(result, model.variables.names, truth, rng))
        except ValueError as error:
            failures[k] = str(error)
    if len(ranks) < _MIN_SIMULATIONS:
        raise ValueError(f"Only {len(ranks)} simulations could be fitted. {next(iter(failures.values()))}")
    quantities = Variables([*model.variables, Variable(LOG_LIKELIHOOD, ())])
    return Calibration(quantities, np.array(ranks), failures, rng, fits)


def _ranks(result: Result, names: list[str], truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    draws = draws_of(result, N_RANKED_DRAWS)
    if draws.names[: len(names)] != names or len(draws.flat) < N_RANKED_DRAWS:
        raise ValueError(
            f"A fit must have the model's parameters, and at least {N_RANKED_DRAWS} draws of them."
        )
    points = np.vstack([truth, draws.flat[:, : len(names)]])
    log_likelihood = sum(
        terms.sum(axis=1) for terms in model_of(draws, "calibrate").pointwise(points).values()
    )
    quantities = np.column_stack([points, log_likelihood])
    true, drawn = quantities[0], quantities[1:]
    # Ties, as of a discrete parameter or a correlation's diagonal, are broken at random.
    tied = np.isclose(drawn, true, rtol=1e-12, atol=0)
    return np.asarray(((drawn < true) & ~tied).sum(axis=0) + rng.integers(tied.sum(axis=0) + 1))
