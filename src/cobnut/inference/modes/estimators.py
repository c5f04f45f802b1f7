"""Maximum likelihood, the posterior mode, and the normal approximation around it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Unpack

import numpy as np

from cobnut.inference.methods import METHODS, MethodName
from cobnut.inference.modes.approximation import check_approximation, log_densities_of
from cobnut.inference.modes.objective import DifferencedObjective, Objective
from cobnut.inference.modes.search import MAX_HESSIAN_DIM
from cobnut.inference.modes.several_starts import best_peak, with_usable_starts
from cobnut.inference.modes.troubles import Troubles
from cobnut.results.estimate import BoxedNormal, Estimate, EstimationError, EstimationWarning
from cobnut.support.arguments import flag, refuse_others, spelt_out
from cobnut.support.parallel import one_blas_thread
from cobnut.target.build import Fittable, as_target
from cobnut.target.density import Density
from cobnut.target.foreign import compiled_or_plain
from cobnut.target.layout import Start
from cobnut.target.model_protocol import NotIntegrable
from cobnut.target.options import ModeOptions
from cobnut.target.spot_checks import spot_check
from cobnut.target.target import Target

if TYPE_CHECKING:
    from cobnut.inference.modes.laplace.fitting import LaplaceFit

_DEEPEST_CHECK = 25.0  # below the peak; three standard errors are 4.5 below that of a normal


@spelt_out(ModeOptions, negative=False)
def mle(
    f: Fittable,
    theta0: Start | None = None,
    *,
    reml: bool = False,
    find_modes: bool = True,
    **options: Unpack[ModeOptions],
) -> Estimate:
    """The maximum of a log likelihood. `negative=True` minimises `f`.

    A `Model`'s effects are integrated out by Laplace's method, and its other priors are left out. For a
    linear normal model, `reml=True` maximises the restricted likelihood.

    `theta0` may have a row for each of several starts. With `find_modes`, short climbs from spread-out points
    look for a higher peak too, as they do in `map_estimate` and `quap`.
    """
    refuse_others(mle, options.keys() - {"log_prior"})  # a prior may come along, and is left out
    if not isinstance(reml, bool | np.bool_):
        raise TypeError(f"reml must be True or False, not {reml!r}.")
    find_modes = flag("find_modes", find_modes)
    target = as_target(f, theta0, **options)
    if reml and target.model is None:
        raise ValueError(
            "reml=True needs a cn.Model: a function does not say which parameters are coefficients."
        )
    if integrated := _integrate(target, MethodName.mle, bool(reml)):
        return _announced(integrated.estimate())
    return _announced(_optimise(target, MethodName.mle, find_modes)[0])


@spelt_out(ModeOptions, negative=False)
def map_estimate(
    f: Fittable,
    theta0: Start | None = None,
    *,
    log_prior: Callable[..., object] | None = None,
    find_modes: bool = True,
    **options: Unpack[ModeOptions],
) -> Estimate:
    """The posterior mode on the user's scale, with no Jacobian. `log_prior(theta)` is added to `f`."""
    refuse_others(map_estimate, options)
    find_modes = flag("find_modes", find_modes)
    target = as_target(f, theta0, log_prior=log_prior, **options)
    return _announced(_optimise(target, MethodName.map_estimate, find_modes)[0])


@spelt_out(ModeOptions, negative=False)
def quap(
    f: Fittable,
    theta0: Start | None = None,
    *,
    log_prior: Callable[..., object] | None = None,
    seed: int = 0,
    find_modes: bool = True,
    **options: Unpack[ModeOptions],
) -> Estimate:
    """The normal approximation at the posterior mode, checked against the posterior by importance sampling.

    A `Model`'s effects are integrated out first, by Laplace's method.
    `seed` fixes the draws behind `pareto_k`, and those that `link`, `waic` and the plots use.
    """
    refuse_others(quap, options)
    find_modes = flag("find_modes", find_modes)
    target = as_target(f, theta0, log_prior=log_prior, **options)
    rng = np.random.default_rng(seed)
    notes = []
    try:
        if integrated := _integrate(target, MethodName.quap):
            estimate = _with_a_peak(integrated.estimate(), integrated.troubles, seed)
            integrated.check(estimate, rng)
            return _announced(estimate)
    except NotIntegrable as refusal:
        notes.append(f"This is the joint mode. {str(refusal).splitlines()[0]}")
    if target.dim > MAX_HESSIAN_DIM:
        raise ValueError(
            f"quap takes at most {MAX_HESSIAN_DIM:,} parameters, not {target.dim:,}. "
            "Use cn.nuts, or cn.map_estimate for the mode alone."
        )
    estimate = _with_a_peak(*_optimise(target, MethodName.quap, find_modes), seed)
    estimate.notes += notes
    if estimate.normal is not None and estimate.target:
        wanted = estimate.target.density(*METHODS[MethodName.quap].densities()[1])
        density = compiled_or_plain(wanted, warn=False)  # the search has warned
        estimate.pareto_k, doubt = check_approximation(
            partial(log_densities_of, density), density.names, estimate.normal, rng
        )
        estimate.problems += doubt
    return _announced(estimate)


def _integrate(target: Target, method: MethodName, reml: bool = False) -> LaplaceFit | None:
    if target.model is None or not (reml or target.model.effects):
        return None
    from cobnut.inference.modes.laplace.fitting import LaplaceFit

    return LaplaceFit(target.within_walls, target.model, method, reml)


def _with_a_peak(estimate: Estimate, troubles: Troubles, seed: int) -> Estimate:
    if troubles.runaway.any() or troubles.unidentified.any():
        raise EstimationError("\n".join(estimate.problems))
    estimate.seed = seed
    return estimate


def _announced(estimate: Estimate) -> Estimate:
    if estimate.problems:
        warnings.warn("\n".join(estimate.problems), EstimationWarning, stacklevel=3)
    return estimate


def _optimise(target: Target, method: MethodName, find_modes: bool) -> tuple[Estimate, Troubles]:
    target.require_continuous(method.name)
    target, left_out = with_usable_starts(target)
    target = target.within_walls
    wanted = target.density(*METHODS[method].densities()[0])
    density = compiled_or_plain(wanted)
    objective = (Objective if density is wanted else DifferencedObjective)(density)
    # BLAS threads spin between the many tiny calls of a search, which on a busy machine slows it sixfold.
    with np.errstate(all="ignore"), one_blas_thread:
        (minimum, optim, troubles, root), notes, rivals, news = best_peak(
            target, density, objective, find_modes
        )
    if news:
        warnings.warn("\n".join(news), EstimationWarning, stacklevel=3)

    # The search keeps a hair's breadth from the bounds.
    lower, upper = density.lower, density.upper
    nearest_bound = np.where(minimum.x - lower < upper - minimum.x, lower, upper)
    x = np.where(troubles.at_bound, nearest_bound, minimum.x)
    x = np.where(density.coordinates.periods, density.from_user(density.to_user(x)), x)
    problems = troubles.describe(density.names, x) + rivals
    if problems and target.model is not None and target.model.multilevel:
        problems.append("A multilevel model seldom has a useful mode. Use cn.nuts.")
    converged = not (troubles.unsettled | troubles.runaway | troubles.unidentified | troubles.undefined).any()
    optim.update(success=converged, message=" ".join(problems) or "Converged.")
    is_sound = root.shape[1] == density.dim and not troubles.without_spread.any()
    estimate = Estimate(
        par=density.to_user(x),
        vcov=_user_covariance(density, x, root, troubles.without_spread) if minimum.curvature else None,
        variables=target.variables,
        method=method.value,
        value=minimum.value,
        converged=converged,
        optim=optim,
        problems=problems,
        notes=left_out + notes,
        normal=BoxedNormal(x, root, lower, upper, density.is_user_scale) if is_sound else None,
        bounds=_user_bounds(density, target.names),
        target=target,
        n_parameters=density.dim,
    )
    _compare_with_python(estimate, density, minimum.x, root, objective.n_evaluations)
    return estimate, troubles


def _compare_with_python(
    estimate: Estimate, density: Density, x: np.ndarray, root: np.ndarray, evaluations: int
) -> None:
    """At the peak, and in the region that its standard errors describe."""
    direction = root @ np.cos(np.arange(root.shape[1])) / math.sqrt(max(root.shape[1], 1))
    around = [x + reach * direction for reach in (3, -3, 0.5)]
    inside = [point for point in around if ((density.lower < point) & (point < density.upper)).all()]
    # No fit goes where the density is far below what its curvature says, and there Python may round badly.
    floor = density.program.value(x) - _DEEPEST_CHECK
    inside = [point for point in inside if density.program.value(point) > floor]
    spot_check(
        estimate, density, x, lambda: (inside or [x], direction if direction.any() else None), evaluations
    )


def _user_bounds(density: Density, names: list[str]) -> np.ndarray:
    bounds, direct = np.full((2, len(names)), [[-np.inf], [np.inf]]), density.is_user_scale
    bounds[:, np.isin(names, np.array(density.names)[direct])] = density.lower[direct], density.upper[direct]
    return bounds


def _user_covariance(density: Density, x: np.ndarray, root: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """A simplex, a correlation matrix and the like are optimised in other coordinates: the delta method."""
    unknown = unknown | ~root.any(axis=1)
    if not density.coordinates.is_identity:
        jacobian = density.coordinates.slopes(x)
        root, unknown = jacobian @ root, np.asarray(jacobian[:, unknown].any(axis=1))
    return np.where(unknown | unknown[:, None], np.nan, root @ root.T)
