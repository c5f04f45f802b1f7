"""`cn.tempering`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Unpack

import numpy as np

from cobnut.inference.methods import MethodName
from cobnut.inference.metropolis import kernel as metropolis
from cobnut.inference.metropolis.plan import SweepPlan
from cobnut.inference.nuts.kernel import STAT_TYPES
from cobnut.inference.options import RUN_DEFAULTS, SamplerOptions
from cobnut.inference.peaks.scatter import reach_around
from cobnut.inference.runner.chain import ChainMaker, Sampler
from cobnut.inference.runner.run import Run
from cobnut.inference.tempering.chain import LadderPlan, TemperingChain
from cobnut.inference.tempering.explorers import Explorer, MetropolisExplorer, NutsExplorer
from cobnut.inference.tempering.landmarks import Landmarks, falls_away, landmarks
from cobnut.inference.tempering.reference import Reference
from cobnut.results.fit import Fit
from cobnut.support.arguments import optional, refuse_others, spelt_out, those_of, whole
from cobnut.target.build import Fittable, as_target
from cobnut.target.density import Density
from cobnut.target.foreign import compiled_or_plain
from cobnut.target.layout import Start
from cobnut.target.options import FunctionOptions
from cobnut.target.spaces import Part, Space
from cobnut.target.target import Target

_SHORTEST_WARMUP, _LONGEST_WARMUP, _MOST_TEMPERATURES = 40, 10_000_000, 1000
_USUAL_WARMUP = 700
_PER_STEP, _PER_COORDINATE = 600, 40  # operations, beside those of the density


class Tempering(Sampler):
    method = MethodName.tempering

    def __init__(
        self, target: Target, within: str | None, n_warmup: int | None, n_temperatures: int | None
    ) -> None:
        self.target = target = target.within_walls
        if within == "nuts":
            target.require_continuous('tempering with within="nuts"')
        self._within, self._n_warmup, self._n_rungs = within, n_warmup, n_temperatures
        self.expected_warmup = n_warmup or _USUAL_WARMUP
        self._density = self._runnable(target.density(), warn=True)
        is_smooth = not self.density.integer.any() and (self.density.foreign is target.density().foreign)
        self.needs_gradient = within == "nuts" or (within is None and is_smooth)
        self.stat_types = STAT_TYPES if self.needs_gradient else metropolis.STAT_TYPES
        self._stations, self._first_leg, log_prior_mass = self._path()
        self.options = {
            "n_warmup": n_warmup,
            "n_temperatures": n_temperatures,
            "within": "nuts" if self.needs_gradient else "metropolis",
            "log_prior_mass": list(log_prior_mass),
        }

    @property
    def density(self) -> Density:
        return self._density

    def _runnable(self, density: Density, warn: bool) -> Density:
        return compiled_or_plain(density, self._within != "metropolis" and not density.integer.any(), warn)

    def _path(self) -> tuple[list[Density], int, tuple[float, float]]:
        """The stations after the reference, the first leg of the evidence, and what to take from that."""
        target, model, unit = self.target, self.target.model, (0.0, 0.0)
        if Part.PRIOR not in target.parts:
            return [self.density], 0, unit
        try:
            mass = model.log_prior_mass(target.layout.held, np.random.default_rng(0)) if model else unit
        except ValueError:  # it is improper
            return [self.density], 0, unit
        prior = self._runnable(target.density(Space.UNCONSTRAINED, Part.PRIOR), warn=False)
        if model is None:
            return (
                [prior, self.density] if falls_away(prior, self.density.example) else [self.density],
                0,
                unit,
            )
        # Where the data bound a parameter, as those of a uniform do, the path's prior is only a part of it.
        alone = model.without_outcomes().target.layout.blocks
        is_cut = [b.transform.key for b in alone] != [b.transform.key for b in model.target.layout.blocks]
        return ([prior, self.density], 0, mass) if is_cut and mass else ([prior, self.density], 1, unit)

    @property
    def calls_python(self) -> bool:
        return any(station.program.calls_python for station in self._stations)

    @cached_property
    def _start(self) -> np.ndarray:
        return np.asarray(
            self.target.starts.checked(self.density, self.target.n_starts, None, self.needs_gradient)[0]
        )

    @cached_property
    def _landmarks(self) -> Landmarks:
        return (
            landmarks(self.target, self.density, self._start)
            if self.needs_gradient
            else Landmarks.none(self.density.dim)
        )

    def facts_about(self, fit: Fit, positions: list[np.ndarray]) -> dict[str, object]:
        n_rungs = np.isfinite(fit.tuning["betas"]).sum(axis=0).max()
        fit.tuning |= {
            "betas": fit.tuning["betas"][:n_rungs],
            "swap_rate": fit.tuning["swap_rate"][: n_rungs - 1],
        }
        # Only an evidence from the reference onwards is the integral that the peaks are a part of.
        log_mass = self._landmarks.log_mass
        return {"log_mass_of_peaks": log_mass} if self._first_leg == 0 and math.isfinite(log_mass) else {}

    def chain_maker(self) -> ChainMaker:
        density, start = self.density, self._start
        reference = Reference.of(density, start, reach_around(start, np.zeros(density.dim)))
        new_explorer: Callable[[int], Explorer]
        if self.needs_gradient:
            scales = np.maximum(np.abs(density.program.value_and_grad(start)[1]), 1) ** -0.5
            new_explorer = partial(NutsExplorer.new, scales=scales, periods=density.coordinates.periods)
            cost = density.program.cost
        else:
            sweep = SweepPlan(None, density)
            new_explorer = partial(MetropolisExplorer.new, moves=sweep.for_kernel(), coupled=sweep.coupled)
            cost = density.compiled.plain_cost if density.compiled else density.program.cost
        plan = LadderPlan(
            programs=[station.program for station in self._stations],
            kind="gradient" if self.needs_gradient else "value",
            reference=reference,
            bounds=(density.lower, density.upper) if density.integer.any() else (np.empty(0), np.empty(0)),
            new_explorer=new_explorer,
            n_stats=len(self.stat_types),
            cost=cost + _PER_STEP + _PER_COORDINATE * density.dim,
            peaks=self._landmarks.points,
            first_leg=self._first_leg,
            n_warmup=self._n_warmup,
            n_rungs=self._n_rungs,
        )
        return partial(TemperingChain, plan)


@spelt_out(SamplerOptions, **RUN_DEFAULTS)
def tempering(
    f: Fittable,
    theta0: Start | None = None,
    *,
    log_prior: Callable[..., object] | None = None,
    prior_transform: Callable[..., object] | None = None,
    n_warmup: int | None = None,
    n_samples: int = 1000,
    n_chains: int | None = None,
    seed: int | None = None,
    n_temperatures: int | None = None,
    within: str | None = None,
    **options: Unpack[SamplerOptions],
) -> Fit:
    """Draw from a posterior with any number of modes, and find its evidence, by parallel tempering.

    Args:
        f: A log posterior, a `Model` or a `Target`. With `log_prior` or `prior_transform`, the log
            likelihood.
        theta0: The start, as for `nuts`. With `prior_transform`, it may be the number of parameters.
        log_prior: A function of the parameters alone, which is added to `f`.
        prior_transform: As in dynesty, a function from the unit cube to the parameters.
        n_warmup: Sweeps in which the ladder is tuned. By default as many as it needs.
        n_samples: Draws stored per chain. The warm-up chooses how many sweeps make a draw, so that the
            default gives the log evidence to about 0.02, where that is affordable.
        n_chains: Independent ladders; 4 by default.
        n_temperatures: The rungs of each. By default, enough for over half of all swaps to be accepted.
        within: The sampler within a temperature, "nuts" or "metropolis". By default NUTS, unless there is
            no gradient.

    The other arguments are those of `nuts`. The fit has `log_evidence` and `log_evidence_error`: the log
    of the integral of the density, which for a `Model` or a `prior_transform` is the marginal likelihood.
    """
    refuse_others(tempering, options)
    if within not in (None, "nuts", "metropolis"):
        raise ValueError(f'within must be "nuts" or "metropolis", not {within!r}')
    n_warmup = optional(whole, "n_warmup", n_warmup, _SHORTEST_WARMUP, _LONGEST_WARMUP)
    n_temperatures = optional(whole, "n_temperatures", n_temperatures, 3, _MOST_TEMPERATURES)
    given = those_of(FunctionOptions, options)
    if prior_transform is None:
        target = as_target(f, theta0, log_prior=log_prior, **given)
    elif log_prior is not None:
        raise TypeError("Give log_prior= or prior_transform=, not both: each is the whole prior.")
    else:
        from cobnut.target.prior_transform import through_transform

        target = through_transform(f, prior_transform, theta0, given)
    return Run(
        Tempering(target, within, n_warmup, n_temperatures), n_samples, n_chains, seed, options
    ).complete()
