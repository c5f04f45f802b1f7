"""The log evidence of a fit, from the draws that it has."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from cobnut.inference.by_name import doubts_unannounced
from cobnut.inference.modes.approximation import log_densities_of
from cobnut.results.draws import Seed
from cobnut.results.fit import Fit
from cobnut.support.circles import mean_direction, offset
from cobnut.support.parallel import one_blas_thread
from cobnut.support.text import listing
from cobnut.target.density import Density
from cobnut.target.foreign import compiled_or_plain
from cobnut.target.model_protocol import GenerativeModel
from cobnut.target.target import Target
from cobnut.workflow.bridging import Bridge, OfRows, bridge
from cobnut.workflow.scores import ScoreWarning

_FEWEST_DRAWS, _FEWEST_PER_CHAIN = 200, 20
_MOST_DRAWS, _MOST_VALUES = 100_000, 40_000_000
_MOST_PROPOSED, _AFFORDABLE = 20_000, 2e9  # draws of the normal, and operations spent on them
_APART = 1.1  # R-hat
# Errors. Past the first, few draws of either kind are among the others; past the second, about none.
_THIN_OVERLAP, _NO_OVERLAP = 0.2, 0.5


class Evidence(NamedTuple):
    """A log evidence, `value`, and its Monte Carlo standard `error`. `float(evidence)` is its value."""

    value: float
    error: float
    problems: tuple[str, ...] = ()

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        digits = min(max(1 - math.floor(math.log10(self.error)), 1), 6) if 0 < self.error < math.inf else 6
        return "\n".join([f"log evidence {self.value:.{digits}f} ± {self.error:.{digits}f}", *self.problems])


def evidence(fit: Fit, *, seed: Seed = None) -> Evidence:
    """The log of the integral of the density that was sampled, by bridge sampling from the fit's draws.

    For a `Model` that is the marginal likelihood, with each prior normalised inside its constraints. A
    function must include its own constants. A fit from `tempering` has its evidence already. By default the
    `seed` follows from the fit's.

    It warns, or refuses, where the draws cannot support an answer: after failed checks, with several modes,
    or where they hardly overlap with a normal distribution.
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"evidence needs the draws of a sampler, such as cn.nuts, not {type(fit).__name__}.")
    found = _evidence(fit, np.random.default_rng([fit.seed, 1] if seed is None else seed))
    if found.problems:
        warnings.warn("\n".join(found.problems), ScoreWarning, stacklevel=2)
    return found


def _evidence(fit: Fit, rng: np.random.Generator) -> Evidence:
    known, error = getattr(fit, "log_evidence", None), getattr(fit, "log_evidence_error", None)
    if known is not None and error is not None:
        if fit.target and fit.model:
            fit.model.log_prior_mass(fit.target.layout.held, rng)  # refuses an improper prior
        return Evidence(known, error, _failed_checks(fit))
    if (target := fit.target) is None:
        raise ValueError(
            "evidence needs the density, and this fit was loaded or copied without it. Call it before saving."
        )
    if absent := [v.name for v in target.variables if v.name not in fit.variables]:
        raise ValueError(f"evidence needs every parameter, but keep= left out {listing(absent)}.")
    prior = _prior_mass(target.model, target, rng) if target.model else Bridge(0.0, 0.0)
    posterior, problems = _integral(fit, target, rng), _failed_checks(fit) + _other_modes(fit)
    if (error := math.hypot(posterior.error, prior.error)) > _THIN_OVERLAP:
        problems += (
            "The draws hardly overlap with a normal distribution, so even the error is rough. "
            "Take more with fit.extend(n), or use cn.tempering.",
        )
    return Evidence(posterior.value - prior.value, error, problems)


def _failed_checks(fit: Fit) -> tuple[str, ...]:
    failed = [finding.summary for finding in fit.diagnose().findings if finding.serious]
    return tuple(f"The evidence may be off by more than its error. {summary}" for summary in failed[:1])


def _other_modes(fit: Fit) -> tuple[str, ...]:
    doubts = {
        f"The posterior has {len(fit.modes)} modes, and the evidence is only as good as their weights. "
        "Check it with cn.tempering.": bool(fit.modes),
        "The draws keep to one labelling, so the evidence is too low by the log of the number of them: "
        "k! for k components. Put a parameter in order, or use cn.tempering.": fit.options.get(
            "modes", {}
        ).get("has_twins"),
    }
    return tuple(doubt for doubt, applies in doubts.items() if applies)


def _integral(fit: Fit, target: Target, rng: np.random.Generator) -> Bridge:
    wanted = target.within_walls.density()
    if wanted.integer.any():
        which = listing(np.array(wanted.names)[wanted.integer])
        raise ValueError(f"evidence cannot bridge over whole numbers: {which}. Sum them out of the density.")
    if fit.n_samples < _FEWEST_PER_CHAIN or fit.n_samples * fit.n_chains < _FEWEST_DRAWS:
        raise ValueError(
            f"evidence needs at least {_FEWEST_DRAWS} draws, and {_FEWEST_PER_CHAIN} in each chain."
        )
    if (is_apart := fit.convergence.rhat > _APART).any():
        raise ValueError(
            f"The chains disagree about {listing(np.array(fit.names)[is_apart])}, so their draws give no "
            "evidence. See fit.diagnose(). For several modes, use cn.tempering."
        )
    density = compiled_or_plain(wanted, warn=False)  # the sampler has warned
    most = min(_MOST_DRAWS, _MOST_VALUES // density.dim) // fit.n_chains
    kept = fit.draws[:: math.ceil(fit.n_samples / max(most, _FEWEST_PER_CHAIN))]
    values = fit.variables.leading(target.variables, kept)[1][..., : target.variables.size]
    with np.errstate(all="ignore"), one_blas_thread:
        draws = density.from_user(values)
        if (is_edge := ~np.isfinite(draws).all(axis=(0, 1))).any():
            which = listing(np.array(density.names)[is_edge])
            raise ValueError(f"Some draws of {which} have rounded to a bound, where no density is known.")
        log_density, gradient, invert = _in_best_coordinates(target, density, fit.method != "metropolis")
        if density.coordinates.periods.any():
            draws, log_density = _on_one_turn(draws, log_density, density.coordinates.periods)
        each = density.dim**2 + density.compiled.plain_cost if density.compiled else math.inf
        n_proposed = max(len(kept) * fit.n_chains // 2, min(int(_AFFORDABLE / each), _MOST_PROPOSED))
        found = bridge(invert(draws), log_density, gradient, n_proposed, rng)
    if not found.error < _NO_OVERLAP:
        raise ValueError(
            f"In its {density.dim:,} dimensions the posterior is too far from a normal distribution to "
            f"bridge to one from {fit.n_samples * fit.n_chains:,} draws. Take more with fit.extend(n), "
            "or use cn.tempering."
        )
    return found


def _in_best_coordinates(
    target: Target, density: Density, has_gradient: bool
) -> tuple[OfRows, OfRows | None, OfRows]:
    """The log density, its gradient, and the way there: through the hierarchy's map, if NUTS takes it."""
    plain = partial(log_densities_of, density)
    if not (has_gradient and density is target.within_walls.density()):
        return plain, None, np.asarray
    if (hierarchy := target.within_walls.hierarchy.map) is None:
        return plain, _of_rows(density.program.value_and_grad), np.asarray

    def mapped(rows: np.ndarray) -> np.ndarray:
        points, log_jacobians = hierarchy.forward(rows)
        return np.asarray(np.where(np.isfinite(log_jacobians), plain(points) + log_jacobians, -np.inf))

    return mapped, _of_rows(hierarchy.around(density.program).value_and_grad), hierarchy.inverse


def _on_one_turn(draws: np.ndarray, log_density: OfRows, periods: np.ndarray) -> tuple[np.ndarray, OfRows]:
    """An angle's density repeats for ever, so it is cut to the turn around its mean."""
    centres = np.zeros(len(periods))
    for k in np.flatnonzero(periods):
        centres[k] = mean_direction(draws[..., k], 0.0, periods[k])

    def cut(rows: np.ndarray) -> np.ndarray:
        is_inside = np.all((periods == 0) | (np.abs(rows - centres) <= (0.5 + 1e-12) * periods), axis=1)
        return np.where(is_inside, log_density(rows), -np.inf)

    return centres + offset(draws - centres, periods), cut


def _of_rows(value_and_grad: Callable[[np.ndarray], tuple[float, np.ndarray]]) -> OfRows:
    return lambda rows: np.array([value_and_grad(row)[1] for row in rows])


def _prior_mass(model: GenerativeModel, target: Target, rng: np.random.Generator) -> Bridge:
    """Where no formula gives it, the priors are sampled and bridged as the posterior is."""
    if (known := model.log_prior_mass(target.layout.held, rng)) is not None:
        return Bridge(*known)
    from cobnut.inference.nuts.sampler import nuts

    prior = model.without_outcomes().target.holding(target.layout.fixed)
    try:
        with doubts_unannounced():
            fit = nuts(prior, n_samples=2500, seed=int(rng.integers(2**32)), progress=False)
        return _integral(fit, prior, rng)
    except ValueError as error:
        raise ValueError(
            "The priors had to be sampled to find their integral, and that failed, so they may be improper. "
            f"Give each parameter a distribution that fits its constraints.\n{error}"
        ) from None
