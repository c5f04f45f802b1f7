"""From where the climbs ended to distinct peaks, each with a normal approximation and a mass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from cobnut.inference.peaks.climbs import Climbs, Terrain, lowest_that_matters
from cobnut.support.circles import offset
from cobnut.target.evaluator import Gradients
from cobnut.target.hierarchy.climbing import tolerant

MOST_PEAKS = 32
LEAST_SHARE = 1e-3  # of the mass, for a mode to count
_NEWTON_STEPS, _ARRIVED = 6, 1e-5
_PROBE = 0.2  # sds, for a difference of gradients
_WIDEST = 100.0  # widths, for a direction in which the density is flat
_LEAST_VALLEY = 2.0  # a chain crosses a shallower one by itself
_REMOTE, _FAR_BELOW = 6.0, 3.0  # sds and log density, past which it seldom comes even with no valley
_VALLEY_SHARES = (0.5, 0.25, 0.75, 0.1, 0.9, 0.37, 0.63)
_DRAWS, _FEWEST_EFFECTIVE = 32, 3
_ALIKE = 0.1  # sds


@dataclass(eq=False)
class Peak:
    """`factor` is the lower Cholesky factor of its covariance. `rows` are the climbs that reached it."""

    point: np.ndarray
    height: float
    factor: np.ndarray
    rows: list[int]
    log_mass: float = -math.inf  # up to a constant that depends only on the dimension
    twins: list[int] = field(default_factory=list)  # climbs that reached it with the labels swapped
    is_near_normal: bool = False  # as far as its weighing could tell
    doubt: float = 0.0  # how much more its log mass may be

    @property
    def laplace(self) -> float:
        return self.height + float(np.log(np.diag(self.factor)).sum())


class Surveyor:
    """Measures peaks, and counts the gradients that it uses. `to_user` takes rows to the user's scale."""

    has_left_some = False  # that may matter, for want of room or of gradients
    folds_labels = True

    def __init__(
        self, program: Gradients, terrain: Terrain, to_user: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.to_user = to_user
        self._swaps_seen: list[list[tuple[int, int]]] = []
        self._evaluate, self.terrain, self.used = tolerant(program.value_and_grad), terrain, 0

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        self.used += 1
        value, gradient = self._evaluate(x)
        return (
            (value, gradient) if math.isfinite(value + gradient.sum()) else (-math.inf, gradient * math.nan)
        )

    def way(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return np.asarray(offset(end - start, self.terrain.periods))

    def peaks(self, climbs: Climbs, budget: float = math.inf) -> list[Peak]:
        """The distinct ones that may matter, highest first. Only two are measured past the budget.

        Of those that differ only by swapped labels, the one that was climbed first stands for all.
        """
        rows = climbs.peaks[np.argsort(-climbs.heights[climbs.peaks], kind="stable")]
        found: list[Peak] = []
        for row in rows.tolist():
            point, height = climbs.points[row], climbs.heights[row]
            top = next((peak.height for peak in found if not self._is_spike(peak)), -math.inf)
            if height < lowest_that_matters(top, len(point)):
                break
            reached = np.flatnonzero(climbs.ends == row).tolist()
            if self._is_known(found, point, height, reached):
                continue
            if len(found) == MOST_PEAKS or (len(found) > 1 and self.used >= budget):
                self.has_left_some = True
                break
            new = self._polished(point, reached)
            if not self._is_known(found, new.point, new.height, reached):
                found.append(new)
        for k, peak in enumerate(found):
            if peak.twins and (first := min(peak.twins)) < min(peak.rows):
                rows_alike = [row for row in peak.twins if climbs.ends[row] == climbs.ends[first]]
                found[k] = self._polished(climbs.points[first], rows_alike)
                found[k].twins = [row for row in peak.rows + peak.twins if row not in rows_alike]
        return sorted(found, key=lambda peak: -peak.height)

    def _is_spike(self, peak: Peak) -> bool:
        """So narrow that its height says nothing against lower peaks, as in the neck of a funnel."""
        as_if_usual = peak.laplace - np.log(self.terrain.widths).sum()
        return bool(as_if_usual < lowest_that_matters(peak.height, len(peak.point)))

    def _is_known(self, peaks: Sequence[Peak], point: np.ndarray, height: float, rows: list[int]) -> bool:
        """If so, the rows are added to that peak's."""
        same = self._joined(peaks, point, height)
        # A climb may stall anywhere on a ridge, but several meet only at a peak.
        if same and not (len(rows) > 1 and self._is_shelf_of(same, point, height)):
            same.rows += rows
            return True
        for peak in peaks if self.folds_labels else ():
            if abs(peak.height - height) < 5e-3 + 1e-10 * abs(height):
                values, sds = self.on_user_scale(peak)
                if swaps := _swaps(values, self.to_user(point[None])[0], _ALIKE * sds + 1e-9 * abs(values)):
                    peak.twins += rows
                    self._swaps_seen.append(swaps)
                    return True
        return False

    def _is_shelf_of(self, peak: Peak, point: np.ndarray, height: float) -> bool:
        if height > peak.height - _FAR_BELOW:
            return False
        return bool(np.linalg.norm(np.linalg.solve(peak.factor, self.way(peak.point, point))) > _REMOTE)

    def on_user_scale(self, peak: Peak) -> tuple[np.ndarray, np.ndarray]:
        """Its parameters, and their rough sds."""
        around = self.to_user(np.vstack([peak.point, peak.point + peak.factor.T]))
        periods = self.terrain.periods if around.shape[1] == len(peak.point) else 0.0
        return around[0], np.linalg.norm(offset(around[1:] - around[0], periods), axis=0)

    def is_its_own_twin(self, peak: Peak) -> bool:
        """Then it has fewer copies than the others, which cannot be counted as one without bias."""
        values, sds = self.on_user_scale(peak)
        return any(
            all(abs(values[k] - values[j]) <= _ALIKE * sds[k] for k, j in swaps) for swaps in self._swaps_seen
        )

    def _joined(self, peaks: Sequence[Peak], point: np.ndarray, height: float) -> Peak | None:
        """The one from which no valley parts the point."""
        ways = [self.way(point, peak.point) for peak in peaks]
        for k in np.argsort([np.linalg.norm(way / self.terrain.widths) for way in ways])[:2]:
            floor = min(height, peaks[k].height) - _LEAST_VALLEY
            if all(self.evaluate(point + share * ways[k])[0] > floor for share in _VALLEY_SHARES):
                return peaks[int(k)]
        return None

    def _polished(self, x: np.ndarray, rows: list[int]) -> Peak:
        """By Newton's method. Each Hessian is measured along the directions that the last one gave."""
        basis, (height, gradient) = np.diag(self.terrain.widths), self.evaluate(x)
        for _ in range(_NEWTON_STEPS):
            bends = -np.array([self._change(x, gradient, way) for way in basis.T]) @ basis
            values, vectors = np.linalg.eigh((bends + bends.T) / 2)
            basis = basis @ vectors
            # No direction is wider than a turn of an angle.
            limits = np.where(self.terrain.periods, self.terrain.periods / 4, _WIDEST * self.terrain.widths)
            basis /= np.maximum(np.sqrt(np.abs(values)), np.abs(basis / limits[:, None]).max(axis=0))
            slopes = gradient @ basis
            for share in (1, 0.25, 0.05) if slopes @ slopes > _ARRIVED else ():
                if (higher := self.evaluate(moved := x + share * basis @ slopes))[0] > height:
                    x, (height, gradient) = moved, higher
                    break
            else:
                if np.all(np.abs(values) < 10):
                    break
        factor = np.linalg.qr(basis.T).R.T
        return Peak(x, height, factor * np.sign(np.diag(factor)), rows)

    def _change(self, x: np.ndarray, gradient: np.ndarray, way: np.ndarray) -> np.ndarray:
        """Of the gradient along a direction. Beside a wall the difference is one-sided."""
        for length in (_PROBE, _PROBE / 30, _PROBE / 1000):
            sides = [(self.evaluate(x + step * way)[1] - gradient) / step for step in (length, -length)]
            if finite := [side for side in sides if np.isfinite(side).all()]:
                return np.asarray(sum(finite) / len(finite))
        return np.zeros(len(x))

    def weighed(self, climbs: Climbs, budget: float, rng: np.random.Generator) -> list[Peak]:
        """`peaks`, with their masses."""
        peaks = self.peaks(climbs, budget)
        self.weigh(peaks, rng)
        least = max((peak.log_mass for peak in peaks), default=0) + math.log(LEAST_SHARE)
        if (
            self.folds_labels
            and self._swaps_seen
            and any(p.log_mass > least and self.is_its_own_twin(p) for p in peaks)
        ):
            self.folds_labels = False
            return self.weighed(climbs, budget + self.used, rng)
        return peaks

    def weigh(self, peaks: Sequence[Peak], rng: np.random.Generator) -> None:
        """By importance sampling, which sees through a spike that only looks wide, or a wall nearby."""
        scores = rng.standard_normal((_DRAWS, len(self.terrain.widths)))
        for peak in peaks:
            heights = np.array([self.evaluate(x)[0] for x in peak.point + scores @ peak.factor.T])
            ratios = np.minimum(heights - peak.height, 0) + (scores**2).sum(axis=1) / 2
            # Capped, since a draw may land on another peak.
            correction = float(np.logaddexp.reduce(np.minimum(ratios, 3))) - math.log(_DRAWS)
            peak.log_mass = peak.laplace + correction
            effective = np.exp(2 * np.logaddexp.reduce(ratios) - np.logaddexp.reduce(2 * ratios))
            peak.is_near_normal = bool(effective > _FEWEST_EFFECTIVE)


def _swaps(ours: np.ndarray, theirs: np.ndarray, slack: np.ndarray) -> list[tuple[int, int]]:
    """Where each value that differs has gone to, if they are the same values in another order.

    A weight w of two components is 1 - w in the other order.
    """
    changed = np.flatnonzero(np.abs(ours - theirs) > slack).tolist()
    left, swaps = set(changed), []
    for k in changed:
        if (place := next((j for j in left if abs(ours[k] - theirs[j]) <= slack[k]), None)) is not None:
            left.remove(place)
            swaps.append((k, place))
        elif not (0 < ours[k] < 1 and abs(ours[k] + theirs[k] - 1) <= slack[k]):
            return []
    return swaps if len(swaps) > 1 else []
