"""The pilot's choice between no map, and a fixed, sliding or moving factor."""

import math
from typing import NamedTuple

import numpy as np

from cobnut.compiler.structure.tape import Recorder
from cobnut.support.text import abridged
from cobnut.target.density import Density
from cobnut.target.hierarchy.choice import Choice
from cobnut.target.hierarchy.efforts import Probes
from cobnut.target.hierarchy.pilot import Pilot, Reference, Unmappable
from cobnut.target.hierarchy.planning import Bounds, tangents
from cobnut.target.hierarchy.program import HierarchyMap
from cobnut.target.layout import Coordinates
from cobnut.target.transforms import Box

_MARGIN = (
    1.3  # the gain that a map must promise; and a sliding one, whose tails are less sure, over the others
)
# Steps from which a funnel may fail a check, and from which warm-up grows long. The first adds at most _RISK.
_RISKY, _TROUBLESOME, _RISK = 3.0, 20.0, 3.0
_MOST_DENSE = 500  # coordinates, up to which the sampler's own metric can remove all correlations
_POOR_FIT = 200.0  # steps, at which the probes say little about the posterior
_MOST_BLOCKS = 6  # that are tried straightened

_FIXED, _SLIDING, _MOVING = "a fixed factor", "a sliding factor", "a moving factor"
_THIN, _GIVEN_MEANS = "a moving factor without the data's links", "a moving factor given the groups' means"


class _Option(NamedTuple):
    name: str
    map: HierarchyMap | None
    steps: float
    cost: float

    @property
    def effort(self) -> float:
        """Many steps count for more, as they also bring a long warm-up, and often a failed check."""
        margin = _MARGIN**2 if self.name == _SLIDING else _MARGIN if self.map else 1
        trouble = max(1.0, min(self.steps / _RISKY, _RISK), self.steps / _TROUBLESOME)
        return self.steps * math.sqrt(trouble) * self.cost * margin


def decide(density: Density, recorder: Recorder, start: np.ndarray) -> Choice:
    try:
        with np.errstate(all="ignore"):
            pilot = Pilot(density.program, recorder, start, density.coordinates.periods > 0)
            options = _options(pilot, pilot.run(), density.coordinates)
    except Unmappable as reason:
        return Choice(None, f"none, because {reason}")
    best, names = min(options, key=lambda option: option.effort), np.array(density.names)
    hyper = abridged(names[pilot.is_hyper].tolist()) or "none"
    lines = [best.name, f"hyperparameters: {hyper}; effects: {np.sum(~pilot.is_hyper):,}"]
    if best.map and len(straightened := best.map.plan.effects[best.map.plan.straightened.effects]):
        lines.append(f"moving on their own scale: {abridged(names[np.sort(straightened)].tolist())}")
    lines.append("estimated steps for an effective draw, as a multiple of a normal's, and the cost of each:")
    for option in options:
        size = f" ({len(option.map.plan.pattern.rows):,} entries)" if option.map else ""
        lines.append(f"{option.steps:10,.1f} at {option.cost / options[0].cost:4,.1f}  {option.name}{size}")
    if best.map:
        best.map.start = start
    return Choice(best.map, "\n  ".join(lines))


def _bounded_blocks(coordinates: Coordinates, is_effect: np.ndarray) -> list[np.ndarray]:
    """For each parameter with several bounded effects, largest first: how many bounds each coordinate has."""
    blocks = []
    for transform, where in zip(coordinates.transforms, coordinates.slices, strict=True):
        if isinstance(transform, Box):
            counts = np.zeros(coordinates.dim, np.int64)
            counts[where] = np.ravel((1 * transform.has_lower + transform.has_upper) * ~transform.is_wide)
            blocks.append(counts * is_effect)
    blocks.sort(key=lambda counts: -np.count_nonzero(counts))
    return [counts for counts in blocks[:_MOST_BLOCKS] if np.count_nonzero(counts) > 1]


def _is_better(new: Probes, old: Probes) -> bool:
    """A map that is too narrow looks good at its own points, so each is judged at the points of both."""
    worst = [max(one.own.steps, other.mismatch(one.map).steps) for one, other in ((new, old), (old, new))]
    return not old.are_enough or _MARGIN * worst[0] / new.share_inside**2 < worst[1] / old.share_inside**2


def _options(pilot: Pilot, reference: Reference, coordinates: Coordinates) -> list[_Option]:
    program, dim, moves = pilot.program, coordinates.dim, pilot.is_hyper.any()
    probes, bounds = Probes(program, reference.map), pilot.unbounded
    like_reference = pilot.planner.plan if reference.is_whole else pilot.thin_map
    for block in _bounded_blocks(coordinates, ~pilot.is_hyper):
        counts = bounds.counts + block
        for tried in (Bounds(counts), Bounds(counts, are_squeezed=True)):
            if straighter := like_reference(reference.quadratic, tried):
                others = Probes(program, straighter)
                if others.are_enough and _is_better(others, probes):
                    probes, bounds = others, tried
                if others.share_inside == 1:
                    break
    if not probes.are_enough:
        raise Unmappable("the density is zero at too many of the points that a map would lead to")

    plain = pilot.step_cost
    whole = probes.map if reference.is_whole else pilot.planner.plan(reference.quadratic, bounds)
    fixed, sliding = (whole and tangents(whole)) or (None, None)
    thin = pilot.thin_map(reference.quadratic, bounds) if moves and reference.is_whole else None
    given = pilot.given_means(reference) if moves and not bounds.counts.any() else None
    # The thin one has then cut the links to those means, which leaves a neck that probes seldom reach.
    if thin and given and len(given.plan.pattern.rows) <= 2 * len(thin.plan.pattern.rows):
        thin = None
    cheaper = {
        _FIXED: fixed,
        _SLIDING: sliding if moves and sliding and probes.are_followed(sliding) else None,
        _THIN: thin,
        _GIVEN_MEANS: given,
    }
    maps = {name: one for name, one in cheaper.items() if one}
    found = {name: probes.mismatch(one) for name, one in maps.items()}
    if moves:
        name = _MOVING if reference.is_whole else _THIN
        maps[name], found[name] = probes.map, probes.own
    if not min((mismatch.steps for mismatch in found.values()), default=np.inf) < _POOR_FIT:
        raise Unmappable("the effects are far from normal, even given the hyperparameters")

    bare = probes.mismatch(None)
    # What a fixed factor removes is a correlation, even where it shows in a hyperparameter's gradient.
    steps = bare._replace(funnel=min(bare.funnel, found.get(_FIXED, bare).funnel)).steps
    if dim <= _MOST_DENSE and _FIXED in found and not bounds.counts.any():
        steps = min(steps, found[_FIXED].steps * (1 + 2 * dim**2 / plain))
    options = [_Option(name, one, found[name].steps, plain + one.cost) for name, one in maps.items()]
    return [_Option("none", None, steps, plain), *options]
