"""The moves within one temperature: a NUTS transition, or a Metropolis sweep. Each rung has its own tuning.

The first axis of every array is the rung. `move` is compiled, and `retune` runs between rounds of warm-up.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from cobnut.inference.metropolis import kernel as metropolis
from cobnut.inference.metropolis.tuning import refit_directions
from cobnut.inference.nuts import kernel as nuts
from cobnut.inference.nuts.adaptation import step_size
from cobnut.inference.nuts.integrator import FORCE, GRADIENT, POSITION, Integrator, has_no_density, row_length
from cobnut.inference.nuts.metric import Metric, padded
from cobnut.inference.nuts.tree import Pace, Trajectory

MOST_DENSE = 48  # coordinates
MAX_TREEDEPTH = 8
# Enough for a new log density, which is all that a swap looks at: with a dense metric, and without one.
_HOT_DEPTH, _HOT_DEPTH_DIAGONAL = 2, 4
_TARGET_ACCEPT, _COLD_ACCEPT, _DAMPING = 0.7, 0.85, 0.15
_LONGEST_STEP = 3.0  # in a metric that fits. A flat density would accept any
_DEPTH_ON_A_CIRCLE = 5  # along which a trajectory need never turn
_WINDOW = 128


class Turn(NamedTuple):
    rung: int
    is_coldest: bool
    n_tuned: int  # sweeps so far in this round of warm-up; negative afterwards
    address: int
    environment: int


class Explorer(Protocol):
    def move(self, turn: Turn, x: np.ndarray, now: np.ndarray, words: np.ndarray, stats: np.ndarray) -> int:
        """`now` is what the density gives at x. Returns the evaluations made, or the density's error."""

    def retune(self, origins: np.ndarray, n_rungs: int, n_sweeps: int, refits: bool) -> None:
        """Learn from a round of `n_rungs`. Each rung of the next takes over from its origin."""

    def _asdict(self) -> dict[str, np.ndarray]: ...


class NutsExplorer(NamedTuple):
    """A metric is fitted to gradients alone, since the spread of draws would span the gaps between modes."""

    scales: np.ndarray
    rows: np.ndarray
    ranks: np.ndarray
    steps: np.ndarray
    products: np.ndarray  # of gradients, each divided by its length so that no outlier counts for much
    log_lengths: np.ndarray
    periods: np.ndarray

    @classmethod
    def new(cls, n_rungs: int, scales: np.ndarray, periods: np.ndarray) -> "NutsExplorer":
        dim = len(scales)
        order = dim if 1 < dim <= MOST_DENSE else 0
        steps = np.tile(step_size.new_steps(0.5), (n_rungs, 1))
        for row in steps:
            step_size.restart(row)
        rows, products = np.zeros((n_rungs, padded(order), dim)), np.zeros((n_rungs, max(order, 1), dim))
        ranks = np.zeros((n_rungs, 1), np.int64)
        return cls(np.tile(scales, (n_rungs, 1)), rows, ranks, steps, products, np.zeros(n_rungs), periods)

    def move(self, turn: Turn, x: np.ndarray, now: np.ndarray, words: np.ndarray, stats: np.ndarray) -> int:
        rung, dim, steps = turn.rung, len(x), self.steps[turn.rung]
        metric = Metric(self.scales[rung], self.rows[rung], self.scales[rung], self.ranks[rung])
        integrator, point = Integrator(metric, turn.address, turn.environment), np.empty((3, row_length(dim)))
        for i in range(dim):
            point[POSITION, 1 + i], point[GRADIENT, 1 + i] = x[i], now[1 + i]
        point[GRADIENT, 0] = now[0]
        integrator.refresh_force(point)
        depth = _HOT_DEPTH if dim <= MOST_DENSE else _HOT_DEPTH_DIAGONAL
        if turn.is_coldest:
            depth = _DEPTH_ON_A_CIRCLE if np.any(self.periods > 0) else MAX_TREEDEPTH
        pace = Pace(min(steps[step_size.STEP], _LONGEST_STEP), depth, int(steps[step_size.HALVINGS]), 0)
        facts = Trajectory(integrator, depth).transition(point, pace, 1.0, words)
        for i in range(dim):
            x[i] = point[POSITION, 1 + i]
        if turn.n_tuned >= 0:
            wanted = _COLD_ACCEPT if turn.is_coldest else _TARGET_ACCEPT
            is_capped = pace.step == _LONGEST_STEP and facts.accept_stat > wanted
            step_size.learn(steps, wanted if is_capped else facts.accept_stat, wanted, _DAMPING, 0.0)
            step_size.ration_halvings(steps, facts.n_leapfrog, facts.n_wasted)
            self._remember(
                rung, point[GRADIENT, 1 : 1 + dim], np.sum(point[FORCE, 1 : 1 + dim] ** 2) / dim + 1e-3
            )
        if turn.is_coldest:
            stats[nuts.ACCEPT_STAT], stats[nuts.TREEDEPTH] = facts.accept_stat, facts.depth
            stats[nuts.ENERGY] = facts.energy
            if facts.divergent and not has_no_density(facts.status, facts.log_density):
                stats[nuts.DIVERGENT] = 1.0
        stats[nuts.N_LEAPFROG] += facts.n_leapfrog
        return facts.status if facts.status < 0 else facts.n_leapfrog

    def _remember(self, rung: int, gradient: np.ndarray, squares: float) -> None:
        products = self.products[rung]
        self.log_lengths[rung] += math.log(squares)
        for k in range(len(products)):
            for i in range(len(gradient)):
                products[k, i] += gradient[i] * (gradient[k] if len(products) > 1 else gradient[i]) / squares

    def retune(self, origins: np.ndarray, n_rungs: int, n_sweeps: int, refits: bool) -> None:
        for steps in self.steps[:n_rungs]:
            step_size.settle(steps)
        if refits:
            with np.errstate(all="ignore"):
                self._refit(slice(1, n_rungs), n_sweeps)
        for array in (self.scales, self.rows, self.ranks, self.steps):
            array[: len(origins)] = array[origins]
        for steps in self.steps[: len(origins)]:
            steps[step_size.STEP] = min(steps[step_size.STEP], _LONGEST_STEP)
            step_size.restart(steps)
            if refits:
                step_size.allow_halvings(steps)
        self.products[:n_rungs], self.log_lengths[:] = 0, 0

    def _refit(self, rungs: slice, n_sweeps: int) -> None:
        dim, is_dense = len(self.periods), self.products.shape[1] > 1
        typical = np.exp(self.log_lengths[rungs] / n_sweeps + 1.2 / dim)  # the mean, for a normal
        products = self.products[rungs] * (typical / n_sweeps)[:, None, None]
        floor = np.where(self.periods > 0, (4 / self.periods) ** 2, 0.0)
        squares = (np.diagonal(products, 0, 1, 2) if is_dense else products[:, 0]) + floor
        # Where the gradient has vanished, as on a plateau, the steps only grow gradually.
        old = self.scales[rungs]
        scales = np.fmin(np.where(np.isfinite(squares), squares**-0.5, old / 10), 10 * old)
        self.scales[rungs] = scales
        self.steps[rungs, step_size.STEP] = dim**-0.25
        if is_dense and n_sweeps >= 4 * dim + 16:
            correlations = np.nan_to_num(
                products * scales[:, :, None] * scales[:, None, :], posinf=0, neginf=0
            )
            correlations[:, range(dim), range(dim)] = 1 + 1e-10
            values, vectors = np.linalg.eigh(correlations)
            self.rows[rungs, :dim] = (vectors * np.maximum(values, 1e-10)[:, None] ** -0.5) @ vectors.mT
            self.ranks[rungs] = dim
        else:
            self.ranks[rungs] = 0


class MetropolisExplorer(NamedTuple):
    moves: metropolis.Moves
    coupled: np.ndarray
    scales: np.ndarray
    shapes: np.ndarray
    windows: np.ndarray

    @classmethod
    def new(cls, n_rungs: int, moves: metropolis.Moves, coupled: list[int]) -> "MetropolisExplorer":
        scales, shapes = np.tile(moves.scales, (n_rungs, 1)), np.tile(moves.shapes, (n_rungs, 1))
        return cls(
            moves, np.array(coupled, np.int64), scales, shapes, np.zeros((n_rungs, _WINDOW, len(coupled)))
        )

    def _moves_of(self, rung: int) -> metropolis.Moves:
        table, members, _, _, lower, upper, longest = self.moves
        return metropolis.Moves(table, members, self.shapes[rung], self.scales[rung], lower, upper, longest)

    def move(self, turn: Turn, x: np.ndarray, now: np.ndarray, words: np.ndarray, stats: np.ndarray) -> int:
        dim = len(x)
        walker = metropolis.MetropolisState(
            x, now, words, np.zeros(dim), np.zeros(dim, np.int64), np.zeros(1, np.int64)
        )
        addresses = metropolis.Addresses(turn.address, turn.environment, 0, 0)
        unused = (
            np.empty((1, dim)),
            np.empty((1, 1)),
            np.empty((0, dim, len(metropolis.LOG_FIELDS) + 2 * dim)),
        )
        status: int = metropolis.sweep.python(  # type: ignore[assignment]
            walker, self._moves_of(turn.rung), addresses, np.empty((1, 1, 2)), turn.n_tuned, *unused
        )
        for k in range(len(self.coupled) if turn.n_tuned >= 0 else 0):
            self.windows[turn.rung, turn.n_tuned % _WINDOW, k] = x[self.coupled[k]]
        return status if status < 0 else dim

    def retune(self, origins: np.ndarray, n_rungs: int, n_sweeps: int, refits: bool) -> None:
        if refits and len(self.coupled) and n_sweeps >= _WINDOW:
            for rung in range(1, n_rungs):
                refit_directions(self._moves_of(rung), self.coupled, self.windows[rung])
        for array in (self.scales, self.shapes):
            array[: len(origins)] = array[origins]
