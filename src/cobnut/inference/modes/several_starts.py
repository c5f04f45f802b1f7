"""The best peak that several starts lead to: the user's own, and then others spread far and wide."""

import math
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from cobnut.inference.modes.objective import DifferencedObjective, Objective
from cobnut.inference.modes.opened import Opened
from cobnut.inference.modes.search import Minimum, search
from cobnut.inference.modes.troubles import Troubles, find_troubles
from cobnut.inference.peaks.climbs import FAILED, Climbs, Terrain
from cobnut.inference.peaks.scatter import prior_points, reach_around, scattered
from cobnut.support.circles import offset
from cobnut.support.text import listing
from cobnut.target.density import Density
from cobnut.target.layout import Coordinates
from cobnut.target.spaces import Space
from cobnut.target.starts import Starts
from cobnut.target.target import Target

_MOST_COORDINATES = 300
_FIRST_CLIMBS, _FURTHER_CLIMBS = 24, 200
_MOST_GRADIENTS, _MOST_WORK = 30_000, 1e8
_SOLVER_COST = 300_000  # which no count of operations sees
_MOST_TRIED = 3  # higher points, by the full search
_HIGHER = 0.01  # in log density
_NEARLY = 2.0  # a peak no further below is within a 95% interval
_LEAST_LOG_MASS = math.log(0.01)  # of a peak that matters, beside the estimate's
_MOST_NAMED = 3


class Summit(NamedTuple):
    """Where one search ended. `root` is that of the covariance."""

    minimum: Minimum
    optim: OptimizeResult
    troubles: Troubles
    root: np.ndarray

    @property
    def is_top(self) -> bool:
        """Whether the search settled, inside the bounds or on one."""
        return not (self.troubles.runaway | self.troubles.unsettled | self.troubles.undefined).any()

    @property
    def is_clear(self) -> bool:
        return not np.any(self.troubles)

    @property
    def log_mass(self) -> float:
        return float(np.linalg.slogdet(self.root)[1] - self.minimum.value)


class Outcome(NamedTuple):
    """`news` is for a warning that casts no doubt on the estimate."""

    summit: Summit
    notes: list[str]
    problems: list[str]
    news: list[str]


class _Covariance(NamedTuple):
    matrix: np.ndarray

    def times_covariance(self, vector: np.ndarray, out: np.ndarray) -> None:
        for k in range(len(out)):
            out[k] = np.sum(self.matrix[k] * vector)


def _summit_from(objective: Objective, start: np.ndarray) -> Summit:
    minimum, optim = search(objective, start)
    return Summit(minimum, optim, *find_troubles(objective, minimum, start))


def best_peak(target: Target, density: Density, objective: Objective, find_modes: bool) -> Outcome:
    summit, notes = _from_given_starts(target, density, objective)
    if not find_modes or density.dim > _MOST_COORDINATES or summit.troubles.runaway.any():
        return Outcome(summit, notes, [], [])
    with warnings.catch_warnings(action="ignore"):  # of the user's function, at points that they never chose
        outcome = _Scout(target, density, objective, summit).outcome()
    if target.model and not target.model.options.get("start"):  # the start was not the user's either
        outcome = outcome._replace(news=[])
    return outcome._replace(notes=notes + outcome.notes)


def _from_given_starts(target: Target, density: Density, objective: Objective) -> tuple[Summit, list[str]]:
    has_gradient = not isinstance(objective, DifferencedObjective)
    if not target.n_starts:
        return _summit_from(objective, target.starts.checked(density, gradient=has_gradient)[0]), []
    summits, errors = [], []
    for point in target.starts.points:
        try:
            start = Starts(point[None], target.starts.locate).checked(density, gradient=has_gradient)[0]
            summits.append(_summit_from(objective, start))
        except Exception as error:
            errors.append(error)
    if not summits:
        raise errors[0]
    settled = [summit for summit in summits if summit.is_top] or summits
    lowest = min(summit.minimum.value for summit in settled)
    best = [summit for summit in settled if summit.minimum.value <= lowest + 1e-6]
    n_level = sum(abs(summit.minimum.value - lowest) < _HIGHER for summit in summits)
    notes = [f"{n_level} of the {target.n_starts} starts led to a peak this high."]
    if errors:
        notes.append(f"{len(errors)} of the searches failed, as with {_brief(errors[0])}")
    return best[0], notes


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0]


def with_usable_starts(target: Target) -> tuple[Target, list[str]]:
    """Without those of several starts at which plain Python fails, since compiling is checked at one."""
    if not target.n_starts:
        return target, []
    natural, reasons = target.density(Space.NATURAL), {}
    for row, point in enumerate(target.starts.points):
        try:
            with np.errstate(all="ignore"):
                if not np.all(np.isfinite(value := natural.function(natural.from_user(point)))):
                    reasons[row] = f"the log density is {value}."
        except Exception as error:
            reasons[row] = _brief(error)
    if len(reasons) in (0, target.n_starts):  # if all fail, the search says why
        return target, []
    row, reason = next(iter(reasons.items()))
    note = f"Starts that were left out: {listing(reasons)}. At theta0[{row}], {reason}"
    return target.without_starts(list(reasons)), [note]


class _Scout:
    """Short climbs in free coordinates. Only one that gets higher is followed by the full search."""

    def __init__(self, target: Target, density: Density, objective: Objective, summit: Summit) -> None:
        self.density, self.objective, self.first = density, objective, summit
        self.opened = opened = Opened(density)
        centre = opened.freed(summit.minimum.x)
        root = summit.root / opened.placed(centre)[1][:, None]
        widths = np.linalg.norm(root, axis=1)
        widest = np.where(opened.is_bent | (density.coordinates.periods > 0), 1.0, math.inf)
        is_known = (widths > 0) & (widths < widest) & ~summit.troubles.without_spread
        widths = np.where(is_known, widths, 1.0)
        root = np.where(is_known[:, None], root, 0.0)
        shape = _Covariance(root @ root.T + np.diag(np.where(is_known, 1e-10 * widths**2, 1.0)))
        self.terrain = Terrain(widths, reach_around(centre, widths) / 2, density.coordinates.periods)

        # Only its coordinates are used, so it is never compiled.
        free = Density(Coordinates(target.layout, free=True), density.function, density.examples)
        rng, from_prior, budget = np.random.default_rng(0), prior_points(target, free), self._budget()
        climbs = Climbs.starting_at(centre[None])
        climbs.heights[0], climbs.ends[0] = -summit.minimum.value, 0
        for count in (_FIRST_CLIMBS, _FURTHER_CLIMBS):
            climbs = climbs.followed_by(scattered(free, centre, widths, from_prior, count, rng))
            budget -= climbs.run(opened, shape, self.terrain, budget)
            if len(climbs.peaks) == 1:
                break
        self.climbs = climbs

    def _budget(self) -> int:
        """In gradients: what is quickly done, or else as many as the first search took."""
        cost, compiled, own = self.opened.cost, self.density.compiled, self.objective.n_evaluations
        if compiled and (compiled.has_solvers or compiled.calls_python):
            cost += _SOLVER_COST
        if isinstance(self.objective, DifferencedObjective):
            cost, own = cost * self.density.dim, own // (2 * self.density.dim)
        return int(max(min(_MOST_WORK / (cost + 1), _MOST_GRADIENTS), own))

    def _higher(self) -> Iterator[Summit]:
        climbs, least = self.climbs, _HIGHER + 1e-10 * abs(self.first.minimum.value)
        rows = climbs.peaks[np.argsort(-climbs.heights[climbs.peaks], kind="stable")]
        rows = rows[climbs.heights[rows] > climbs.heights[0] + least]
        if not len(rows):
            return
        alike = np.split(rows, 1 + np.flatnonzero(-np.diff(climbs.heights[rows]) > _HIGHER))
        # Spikes may take all the top places, so the height that most climbs came to is tried too.
        commonest = max(alike, key=lambda group: np.isin(climbs.ends, group).sum())
        ways = offset(climbs.points - climbs.points[0], self.terrain.periods) / self.terrain.strides
        distances = np.linalg.norm(ways, axis=1)
        # Of peaks that only a sign or a label tells apart, the nearest is the one that was meant.
        for row in dict.fromkeys(g[distances[g].argmin()] for g in (*alike[:_MOST_TRIED], commonest)):
            try:
                summit = _summit_from(self.objective, self.opened.placed(climbs.points[row])[0])
            except Exception:  # the user's own checks may object to points that they never chose
                continue
            if summit.is_top and summit.minimum.value < self.first.minimum.value - least:
                yield summit

    def outcome(self) -> Outcome:
        first, higher = self.first, sorted(self._higher(), key=lambda summit: summit.minimum.value)
        # A likelihood may have spikes, as a mixture's has where one component holds a single value.
        sound = [s for s in higher if not first.is_clear or (s.is_clear and s.log_mass > first.log_mass)]
        best = sound[0] if sound else first
        notes, problems, news = list[str](), list[str](), list[str]()
        if best is not first:
            news = [
                f"Another peak is higher, by {first.minimum.value - best.minimum.value:.3g} in log density, "
                f"than the one that the start led to, at {self._place(first.minimum.x, best)}. The estimate "
                "is the higher one. find_modes=False keeps to the start's."
            ]
        if higher and (gain := best.minimum.value - higher[0].minimum.value) > _HIGHER:
            where = self._place(higher[0].minimum.x, best)
            is_needle = higher[0].is_clear and higher[0].log_mass < best.log_mass + _LEAST_LOG_MASS
            (notes if is_needle else problems).append(
                f"Another peak is higher, by {gain:.3g} in log density, at {where}. "
                f"It is {'far narrower' if higher[0].is_clear else 'on a bound, or flat'}, so it may be an "
                "artefact. Start there to get it, or rule it out with a bound or a prior."
            )
        return Outcome(best, news + notes + self._runners_up(best), problems, news)

    def _runners_up(self, best: Summit) -> list[str]:
        climbs, top = self.climbs, -best.minimum.value
        is_close = (climbs.heights > top - _NEARLY) & (climbs.heights < top + _HIGHER)
        if best is not self.first or not best.is_clear or is_close[climbs.peaks].sum() < 2:
            return []
        from cobnut.inference.peaks.summits import Surveyor

        def to_user(xs: np.ndarray) -> np.ndarray:
            return self.density.to_user(np.array([self.opened.placed(x)[0] for x in xs]))

        close = climbs._replace(
            ends=np.where(is_close[climbs.ends] & (climbs.ends >= 0), climbs.ends, FAILED)
        )
        peaks = Surveyor(self.opened, self.terrain, to_user).peaks(close, budget=100 * self.density.dim)
        least = max(peak.laplace for peak in peaks) + _LEAST_LOG_MASS
        for peak in (p for p in peaks if 0 not in p.rows + p.twins and p.laplace > least):
            where = self._place(self.opened.placed(peak.point)[0], best)
            return [f"Another peak is about as high ({top - peak.height:z.2f} lower), near {where}."]
        return []

    def _place(self, x: np.ndarray, best: Summit) -> str:
        """By the coordinates in which it differs most from the estimate."""
        density, sds = self.density, np.linalg.norm(best.root, axis=1)
        gaps = np.abs(offset(x - best.minimum.x, density.coordinates.periods)) / np.where(sds > 0, sds, 1.0)
        named = [k for k in np.argsort(-gaps)[:_MOST_NAMED] if gaps[k] >= gaps.max() / 10]
        values, coordinates = density.to_user(x), density.coordinates
        # A block with tied elements has as many of them as coordinates, or more.
        places = np.concatenate(
            [
                own[: s.stop - s.start]
                for own, s in zip(coordinates.positions, coordinates.slices, strict=True)
            ]
        )
        return ", ".join(
            f"{coordinates.layout.variables.names[places[k]]} = {values[places[k]]:.4g}" for k in named
        )
