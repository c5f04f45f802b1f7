"""`estimate.profile()`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from cobnut.inference.methods import METHODS, MethodName
from cobnut.inference.modes.laplace.fitting import LaplaceFit
from cobnut.inference.modes.profiles.surfaces import DensitySurface, MarginalSurface, Surface
from cobnut.inference.modes.profiles.walk import Ending, Walk
from cobnut.inference.modes.search import MAX_HESSIAN_DIM
from cobnut.results.draws import interval_ends
from cobnut.results.estimate import Estimate, EstimationError, EstimationWarning
from cobnut.results.profile import Curve, Profile
from cobnut.results.tables.precis import choose
from cobnut.support.parallel import one_blas_thread
from cobnut.support.text import Names, listing
from cobnut.target import transforms
from cobnut.target.foreign import compiled_or_plain
from cobnut.target.layout import Layout, ParameterBlock
from cobnut.target.target import Target

_HIGHER = 0.01  # in deviance
_NOTES = {
    Ending.BOUND: "The interval reaches the edge of the range for {}.",
    Ending.ENDLESS: "The data set no limit on one side, or on both, for {}.",
    Ending.WALL: "The interval ends where the density has no value for {}.",
}


def profile(estimate: Estimate, pars: Names, prob: float) -> Profile:
    height = NormalDist().inv_cdf(interval_ends(prob)[1])
    if estimate.method == "lm":
        raise EstimationError("The intervals of lm are exact already. See cn.precis(estimate, prob).")
    if (target := estimate.target) is None:
        raise EstimationError("This estimate was loaded or copied without its function. Fit it again.")
    names, sd = estimate.names, estimate.sd
    chosen, (lower, upper, _) = _chosen(estimate, target, pars), _ranges(target.layout)
    curves, walks = {}, {}
    with np.errstate(all="ignore"), one_blas_thread:
        surface = _surface(estimate, target)
        own = surface.coordinates.layout.variables.names
        for k in chosen:
            name, centre = names[k], float(estimate.par[k])
            step = height / 4 * sd[k] if sd[k] > 0 else 0.01 * (abs(centre) or 1.0)
            if name in target.circles:
                half = (upper[k] - lower[k]) / 2
                lower[k], upper[k] = centre - half, centre + half
            walks[name] = down, up = [
                Walk(surface, own.index(name), bound, side * step, height)
                for side, bound in ((-1, lower[k]), (1, upper[k]))
            ]
            values, deviance = np.hstack([down.curve[:, :0:-1], up.curve])
            curves[name] = Curve(values, deviance, centre, float(sd[k]), down.end, up.end)
    notes = [
        note.format(listing(which))
        for ending, note in _NOTES.items()
        if (which := [name for name, sides in walks.items() if any(w.ending is ending for w in sides)])
    ]
    if doubts := list(_doubts(curves, walks)):
        warnings.warn("\n".join(doubts), EstimationWarning, stacklevel=3)
    return Profile(curves, prob, notes + doubts)


def _doubts(curves: dict[str, Curve], walks: dict[str, list[Walk]]) -> Iterator[str]:
    name, curve = min(curves.items(), key=lambda item: item[1].deviance.min())
    if (lowest := curve.deviance.min()) < -_HIGHER:
        where = f"{name} = {curve.values[curve.deviance.argmin()]:.6g}"
        yield f"The log density is higher by {-lowest / 2:.3g} at {where}. Fit again from there."
    visits = {name: [visit for walk in sides for visit in walk.visits] for name, sides in walks.items()}
    if rough := [name for name in visits if not all(visit.is_settled for visit in visits[name])]:
        yield f"Some fits along the profile of {listing(rough)} did not converge, so it may be too narrow."


def _surface(estimate: Estimate, target: Target) -> Surface:
    method = MethodName(estimate.method)
    if estimate.integrated and target.model:
        fit = estimate.search
        fit = fit if isinstance(fit, LaplaceFit) else LaplaceFit(target, target.model, method, estimate.reml)
        return MarginalSurface(fit.climber, fit.outer, fit.peak.point)
    if target.dim > MAX_HESSIAN_DIM:
        raise EstimationError(f"profile takes at most {MAX_HESSIAN_DIM:,} parameters, not {target.dim:,}.")
    wanted = target.density(*METHODS[method].densities()[0])
    density = compiled_or_plain(wanted, warn=False)  # the fit has warned
    root = estimate.normal.root if estimate.normal else None
    return DensitySurface(density, density is wanted, np.array(estimate.optim["x"]), root)


def _chosen(estimate: Estimate, target: Target, pars: Names) -> list[int]:
    layout, names = target.layout, estimate.names
    lower, upper, is_repeat = _ranges(layout)
    is_constant, is_integrated = (lower == upper) | ~np.isnan(layout.held), np.zeros(len(names), bool)
    for name in estimate.integrated.names if estimate.integrated else ():
        is_integrated[layout.variables.slices[name]] = True
    chosen = choose(estimate.variables, pars)[0]
    if pars is not None and is_integrated[chosen].any():
        advice = " For coefficients, fit with reml=False." if estimate.reml else ""
        which = listing(names[k] for k in chosen if is_integrated[k])
        raise ValueError(f"There is no profile of what was integrated out: {which}.{advice}")
    skipped = is_constant | is_integrated | (is_repeat & (len(chosen) > 1))
    if skipped[chosen].all():
        raise ValueError(f"There is no profile of a constant: {listing(names[k] for k in chosen)}.")
    return [int(k) for k in dict.fromkeys(chosen) if not skipped[k]]


def _ranges(layout: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each element's least and greatest value, and whether it repeats another, as in a symmetric matrix."""
    parts = [np.broadcast_arrays(*_range(b), np.empty(b.variable.shape))[:3] for b in layout.blocks]
    lower, upper, is_repeat = (np.concatenate([np.ravel(part[k]) for part in parts]) for k in range(3))
    return lower, upper, is_repeat


def _range(block: ParameterBlock) -> tuple[transforms.Real, transforms.Real, np.ndarray | bool]:
    transform = block.transform
    if transform.event_ndim == 2:
        rows, columns = np.indices(block.variable.shape[-2:])
        if isinstance(transform, transforms.Covariance):
            return np.where(rows == columns, 0.0, -math.inf), math.inf, rows > columns
        if isinstance(transform, transforms.Correlation):
            return np.where(rows == columns, 1.0, -1.0), 1.0, rows > columns
        lower = np.select([rows < columns, rows == 0, rows == columns], [0.0, 1.0, 0.0], -1.0)
        return lower, np.where(rows < columns, 0.0, 1.0), False
    if isinstance(transform, transforms.Simplex):
        return 0.0, 1.0, False
    box = transform.box if isinstance(transform, transforms.Ordered) else transform
    return box.lower, box.upper, False
