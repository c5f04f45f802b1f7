"""A NUTS chain that jumps between modes and goes round circles.

NUTS runs on a density that is conditional on some extra variables, which are redrawn between transitions.

Among modes the extra variable is a chart, x = centre + L z, in which its mode is near a standard normal. So
one metric and one step size suit them all. It is drawn by each mode's share of a mixture at x, and a
transition is kept with the ratio of its chart's shares. A jump changes the chart and keeps z (after Pompe,
Holmes and Łatuszyński, 2020).

For an angle it is an anchor, drawn around the chain, to which the angle is tied as by a spring. Without that,
a trajectory could go round for ever and never turn.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.runtime.closure import Closure
from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.compiler.runtime.kernel import unchecked_kernel
from cobnut.inference.nuts.adaptation.stages import MIXING, SUMMARY_ROWS
from cobnut.inference.nuts.chain import NutsChain
from cobnut.inference.nuts.integrator import GRADIENT, POSITION, new_point
from cobnut.inference.nuts.kernel import Interlude
from cobnut.inference.runner.chain import Iterations
from cobnut.inference.runner.stream import fill_normal, seed_words, uniform
from cobnut.support.circles import offset
from cobnut.target.evaluator import Gradients

_TETHER = 0.3  # periods: the sd of an anchor
_FREEDOM = 5.0  # of the mixture's Student t components, which leave each mode its own tails
_LEAST_PROPOSED = 0.3  # of the jumps, the share that is spread evenly over the modes
VISITS, ARRIVALS = range(2)
_CHART, _MODE, _IS_WARMING, _N_WARM = range(4)

Mode = tuple[
    np.ndarray, np.ndarray, float
]  # its centre, the lower Cholesky factor of its covariance, its weight


class Atlas(NamedTuple):
    """The first axis of the last five is the mode. Without modes, x is z."""

    periods: np.ndarray
    middle: np.ndarray  # angles are evaluated within half a turn of this
    centres: np.ndarray
    factors: np.ndarray
    inverses: np.ndarray
    weights: np.ndarray
    lifts: np.ndarray  # the log of a mode's volume over its weight, which brings them all to one level


def atlas_of(periods: np.ndarray, middle: np.ndarray, modes: Sequence[Mode] = ()) -> Atlas:
    n, dim = len(modes), len(periods)
    centres, factors, weights = (np.array([mode[k] for mode in modes], float) for k in range(3))
    factors, weights = (
        factors.reshape(n, dim, dim),
        (1 - _LEAST_PROPOSED) * weights + _LEAST_PROPOSED / max(n, 1),
    )
    lifts = np.log(np.diagonal(factors, 0, 1, 2)).sum(axis=1) - np.log(weights)
    inverses = np.ascontiguousarray(np.linalg.inv(factors))
    return Atlas(periods, middle, centres.reshape(n, dim), factors, inverses, weights, lifts)


class Bearings(NamedTuple):
    """What a chain carries beside its point."""

    flags: np.ndarray
    anchor: np.ndarray
    before: np.ndarray  # the log share of the chart at the start of a transition, and then z there
    shown: np.ndarray  # the log density and then x, at the latest evaluation
    tallies: np.ndarray
    guide_words: np.ndarray


class _Guide:
    def __init__(self, atlas: Atlas, bearings: Bearings, address: int, workspace: int) -> None:
        self.atlas, self.bearings, self.address, self.workspace = atlas, bearings, address, workspace
        self.dim, self.n_modes = len(atlas.periods), len(atlas.weights)
        self.x, self.inner = np.empty(self.dim), np.empty(1 + self.dim)

    def place(self, z: np.ndarray, chart: int) -> None:
        for i in range(self.dim):
            self.x[i] = z[i]
            if self.n_modes > 0:
                self.x[i] = self.atlas.centres[chart, i] + np.sum(self.atlas.factors[chart, i] * z)

    def evaluate(self) -> int:
        atlas, shown = self.atlas, self.bearings.shown
        for i in range(self.dim):
            turned = atlas.middle[i] + offset(self.x[i] - atlas.middle[i], atlas.periods[i])
            shown[1 + i] = turned if atlas.periods[i] > 0 else self.x[i]
        status = call_native(self.address, shown[1:], self.inner, self.workspace)
        shown[0] = self.inner[0] if status == 0 and self.inner[0] < math.inf else -math.inf
        return status

    def conditional(self, z: np.ndarray, out: np.ndarray) -> int:
        """The log density and the gradient that NUTS sees."""
        atlas, chart, inner = self.atlas, self.bearings.flags[_CHART], self.inner
        self.place(z, chart)
        status = self.evaluate()
        for i in range(self.dim):
            if atlas.periods[i] > 0:
                stretch, stiffness = self.x[i] - self.bearings.anchor[i], (_TETHER * atlas.periods[i]) ** -2
                inner[0] -= 0.5 * stiffness * stretch * stretch
                inner[1 + i] -= stiffness * stretch
        out[:] = inner
        if self.n_modes > 0:
            out[:] = 0.0
            out[0] = inner[0] + atlas.lifts[chart]
            for i in range(self.dim):
                out[1:] += inner[1 + i] * atlas.factors[chart, i]
        return status

    def locate(self, zs: np.ndarray, shares: np.ndarray) -> float:
        """Fill in x under every chart, and the logs of their shares. Returns the mixture's log density."""
        atlas = self.atlas
        for k in range(self.n_modes):
            way = offset(self.x - atlas.centres[k], atlas.periods)
            for i in range(self.dim):
                zs[k, i] = np.sum(atlas.inverses[k, i] * way)
            tail = math.log1p(np.sum(zs[k] * zs[k]) / _FREEDOM)
            shares[k] = -0.5 * (_FREEDOM + self.dim) * tail - atlas.lifts[k]
        total: float = np.max(shares) + math.log(np.sum(np.exp(shares - np.max(shares))))
        shares -= total
        return total

    def _choose(self, chances: np.ndarray) -> int:
        left, k = uniform(self.bearings.guide_words), 0
        while k < self.n_modes - 1 and left >= chances[k]:
            left, k = left - chances[k], k + 1
        return k

    def jump(self, z: np.ndarray) -> int:
        """Judge the transition that has ended, try a jump, and draw the next chart."""
        atlas, bearings, words = self.atlas, self.bearings, self.bearings.guide_words
        zs, shares = np.empty((self.n_modes, self.dim)), np.empty(self.n_modes)
        chart, trial, excess, failure = bearings.flags[_CHART], np.array(z), 0.0, 0
        # The four points go through one `locate`: the new one, the one kept, the proposal, and the result.
        for turn in range(4):
            other = self._choose(atlas.weights) if turn == 2 else chart
            self.place(trial if turn == 2 else z, other)
            mixture = self.locate(zs, shares)
            if turn == 0 and not math.log(1 - uniform(words)) <= shares[chart] - bearings.before[0]:
                z[:] = bearings.before[1:]
            if turn in (1, 2):
                # Past half a turn of an angle, the way back would lead elsewhere.
                is_within = np.all(
                    (atlas.periods == 0) | (abs(self.x - atlas.centres[other]) < atlas.periods / 2)
                )
                failure = min(failure, self.evaluate())
                ratio = bearings.shown[0] - mixture - excess
                if turn == 1:
                    # Modes are often mirror images, and so lean opposite ways.
                    excess, trial[:] = ratio, zs[chart] * (1.0 if uniform(words) < 0.5 else -1.0)
                elif is_within and math.log(1 - uniform(words)) < ratio:
                    chart, z[:] = other, trial
        bearings.flags[_CHART] = chart = self._choose(np.exp(shares))
        z[:], bearings.before[1:], bearings.before[0] = zs[chart], zs[chart], shares[chart]
        mode = np.argmax(shares)
        if not bearings.flags[_IS_WARMING]:
            bearings.tallies[VISITS, mode] += 1
            bearings.tallies[ARRIVALS, mode] += int(mode != bearings.flags[_MODE])
        bearings.flags[_MODE] = mode
        return failure

    def drop_anchor(self, z: np.ndarray) -> None:
        atlas, anchor, chart = self.atlas, self.bearings.anchor, self.bearings.flags[_CHART]
        self.place(z, chart)
        if not self.bearings.flags[_IS_WARMING]:
            fill_normal(self.bearings.guide_words, anchor, self.dim)
            anchor[:] = self.x + _TETHER * atlas.periods * anchor
        elif self.n_modes > 0:
            anchor[:] = atlas.centres[chart]
        else:
            # In warm-up it settles at the chain's mean, so that the metric is fitted to one well.
            self.bearings.flags[_N_WARM] += 1
            anchor += (self.x - anchor) / self.bearings.flags[_N_WARM]


@unchecked_kernel
def conditional_gradient(
    z: np.ndarray, out: np.ndarray, atlas: Atlas, bearings: Bearings, address: int, workspace: int
) -> int:
    return _Guide(atlas, bearings, address, workspace).conditional(z, out)


@unchecked_kernel
def between_transitions(
    z: np.ndarray, out: np.ndarray, atlas: Atlas, bearings: Bearings, address: int, workspace: int
) -> int:
    guide = _Guide(atlas, bearings, address, workspace)
    failure = guide.jump(z) if len(atlas.weights) > 0 else 0
    guide.drop_anchor(z)
    return failure if failure < 0 else min(guide.conditional(z, out), 0)


class GuidedChain(NutsChain):
    """Chains start at the modes in turn, so that R-hat shows if they cannot move between them."""

    def __init__(
        self,
        atlas: Atlas,
        program: Gradients,
        start: np.ndarray,
        seed: np.random.SeedSequence,
        **options: Any,
    ) -> None:
        dim, n_modes = len(start), len(atlas.weights)
        chart = seed.spawn_key[-1] % n_modes if n_modes else 0
        x = atlas.centres[chart] if n_modes else start
        words = seed_words(np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, 0)))
        before, tallies = np.append(-np.inf, np.zeros(dim)), np.zeros((2, n_modes), np.int64)
        self._atlas = atlas
        self._bearings = Bearings(
            np.array([chart, chart, 1, 0]), x.copy(), before, np.append(0.0, x), tallies, words
        )
        if n_modes:  # the walls' margin knows nothing of charts
            options["may_reflect"] = False
        super().__init__(program, np.zeros(dim) if n_modes else start, seed, **options)

    def _connect(self, start: np.ndarray) -> tuple[np.ndarray, tuple[int, int, Interlude]]:
        point = new_point(start, 0.0, np.zeros(len(start)))
        bound = self._atlas, self._bearings, self.entry.address, self.workspace.address
        self._closures = density, between = [
            Closure(function, self._dim, 1 + self._dim, *bound)
            for function in (conditional_gradient, between_transitions)
        ]
        self.check(density(point[POSITION, 1:], point[GRADIENT]))
        interlude = Interlude(between.address, between.environment, self._bearings.shown)
        return point, (density.address, density.environment, interlude)

    @property
    def state(self) -> dict[str, np.ndarray]:
        return super().state | self._bearings._asdict()

    @property
    def current(self) -> tuple[np.ndarray, float]:
        return self._bearings.shown[1:], float(self._bearings.shown[0])

    def confer(self, states: Sequence[Mapping[str, np.ndarray]]) -> None:
        """That the chains' anchors have settled apart does not show that an angle is slow."""
        reports = [state["report"].copy() for state in states]
        for report in reports:
            report[MIXING.stop :].reshape(SUMMARY_ROWS, -1)[1, self._atlas.periods > 0] = np.inf
        super().confer([{"report": report} for report in reports])

    def advance(self, n: int) -> Iterations:
        self._bearings.flags[_IS_WARMING] = self.warming_up
        return super().advance(n)

    def tuning(self) -> dict[str, np.ndarray]:
        visits, arrivals = self._bearings.tallies
        return super().tuning() | ({"mode_visits": visits, "mode_arrivals": arrivals} if len(visits) else {})
