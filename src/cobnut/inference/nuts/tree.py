"""One NUTS transition, as Stan makes it but without recursion.

The trajectory doubles in a random direction until it turns back. A new half is built leaf by leaf
like a binary counter: finished spans wait on a stack, and each trailing one in a leaf's number merges
two of them and tests the result for a U-turn. The trajectory so far is the span at the bottom.

A span is three rows of one table of momenta: its first, its last, and their sum over the span. Each
momentum is written once, to a row that stays free for as long as some span needs it.

A span also counts the sizes of span, up to its own, that have turned. With an overrun it has turned only
once that count passes the overrun. That too depends on the span alone, so the transition stays reversible.
"""

import math
from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.intrinsics import shift_left, shift_right
from cobnut.inference.nuts.halving import Slot, has_diverged, next_leaf
from cobnut.inference.nuts.integrator import Integrator, log_density_of, row_length
from cobnut.inference.runner.stream import fill_normal, uniform

# Weights are exp(-energy error - shift). The shift moves only when they could overflow.
_MAX_LOG_WEIGHT = 300.0

_FIRST, _LAST, _SUM, _TURNS = range(4)
# Rows of the table of momenta: the two ends of the trajectory, then three rows per level.
_N_ENDS = 2


def _row(kind: int, level: int) -> int:
    return _N_ENDS + 3 * level + kind


class Pace(NamedTuple):
    step: float
    max_depth: int
    most_halvings: int
    # How many more times the trajectory doubles after it has turned.
    overrun: int = 0


class Transition(NamedTuple):
    """The facts of one iteration. `status` and `log_density` are those of the last leaf."""

    # A leaf that took halving counts as rejected, so that halving does not pass for a good step size.
    accept_stat: float
    depth: int
    n_leapfrog: int
    divergent: bool
    energy: float
    status: int
    log_density: float
    # The leapfrog steps spent on leaves for which no halving was enough.
    n_wasted: int


class Trajectory:
    """The working memory of transitions of up to `max_depth` doublings."""

    def __init__(self, integrator: Integrator, max_depth: int) -> None:
        self.integrator = integrator
        self.dim = dim = integrator.dim
        self.momenta = np.empty((_row(_FIRST, max_depth + 2) + 1, dim))
        self.spans = np.zeros((max_depth + 2, 4), dtype=np.int64)
        # Each end steps to and fro between two rows, so that a step can be redone. Halving needs one more.
        self.points = np.zeros((2 * _N_ENDS + 1, 3, row_length(dim)))
        self.ends, self.end_energies = np.empty(_N_ENDS, dtype=np.int64), np.empty(_N_ENDS)
        self.ends[0] = self.end_energies[0] = dim  # arrays of constants would make the loops be traced again
        self.candidate = np.empty((3, row_length(dim)))

    def transition(self, point: np.ndarray, pace: Pace, temperature: float, words: np.ndarray) -> Transition:
        """Replace `point` by the next one of the chain."""
        fill_normal(words, self.momenta[0], self.dim, temperature)
        return self.explore(point, pace, int(uniform(words) * 2.0**53), words)

    def explore(self, point: np.ndarray, pace: Pace, directions: int, words: np.ndarray) -> Transition:
        """Build the trajectory from the momentum in the first row. Each bit of `directions` picks an end."""
        points, momenta, spans = self.points, self.momenta, self.spans
        initial_energy = self._plant(point)
        energy = candidate_energy = initial_energy
        weight, shift, acceptance = 1.0, 0.0, 0.0
        depth = n_tried = n_leapfrog = n_wasted = status = end = 0
        divergent = ended = False

        while depth < pace.max_depth and not ended:
            side = shift_right(directions, depth) & 1
            end, end_energy, step = self.ends[side], self.end_energies[side], (2 * side - 1) * pace.step
            spans[0, _FIRST], spans[0, _LAST], spans[0, _SUM] = 1 - side, side, _row(_SUM, 0)
            n_leaves, new_weight, height, row = shift_left(1, depth), 0.0, 1, side

            leaf = 0
            while leaf < n_leaves and not ended:  # a `break` would make the compiler trace it twice
                previous, merges = Slot(end, row), _trailing_ones(leaf)
                end, row = end ^ _N_ENDS, _row(_LAST, merges) if merges else _row(_FIRST, height)
                status, end_energy, cost, halvings, reversible = next_leaf(
                    self.integrator,
                    points,
                    momenta,
                    previous,
                    Slot(end, row),
                    end_energy,
                    step,
                    pace.most_halvings,
                )
                n_tried, n_leapfrog = n_leaves + leaf, n_leapfrog + cost
                n_wasted += cost * int(halvings > pace.most_halvings or status != 0)
                error = end_energy - initial_energy
                divergent = has_diverged(status, error)
                ended = divergent or not reversible
                if not ended:
                    if -error - shift > _MAX_LOG_WEIGHT:
                        shrink = math.exp(shift + error)
                        weight, new_weight, shift = weight * shrink, new_weight * shrink, -error
                    leaf_weight = math.exp(-error - shift)
                    if not 0 < halvings <= pace.most_halvings:
                        acceptance += min(leaf_weight, 1.0) if shift == 0 else math.exp(min(-error, 0.0))
                    # Within the new half, each leaf is the candidate in proportion to its weight.
                    new_weight += leaf_weight
                    if uniform(words) * new_weight < leaf_weight:
                        self.candidate[:] = points[end]
                        candidate_energy = end_energy

                    height, ended = self._push(row, height, merges + int(leaf == n_leaves - 1), pace)
                    leaf += 1

            # A half that was cut short, or turned within itself, is dropped whole.
            if height == 0:
                depth += 1
                self.ends[side], self.end_energies[side] = end, end_energy
                if uniform(words) * weight < new_weight:
                    point[:] = self.candidate
                    energy = candidate_energy
                weight += new_weight
                for i in range(self.dim):
                    momenta[side, i] = momenta[row, i]

        last_density = log_density_of(points[end])
        return Transition(
            acceptance / n_tried, depth, n_leapfrog, divergent, energy, status, last_density, n_wasted
        )

    def _plant(self, point: np.ndarray) -> float:
        """Make a trajectory of the one point, and return its energy."""
        squares = 0.0
        for i in range(self.dim):
            momentum = self.momenta[0, i]
            self.momenta[1, i] = momentum
            self.momenta[_row(_SUM, 0), i] = momentum
            squares += momentum * momentum
        energy = 0.5 * squares - log_density_of(point)
        for side in range(_N_ENDS):
            self.points[side], self.ends[side], self.end_energies[side] = point, side, energy
        self.spans[0, _TURNS] = 0
        return energy

    def _push(self, leaf: int, height: int, merges: int, pace: Pace) -> tuple[int, bool]:
        """Stack a leaf, merged with the top `merges` spans. Returns the height, and whether it turned.

        The height is 0 once the new half has joined the trajectory.
        """
        first, total, turns, turned = leaf, leaf, 0, False
        level = height
        while level > height - merges and not turned:
            level -= 1
            turns = max(turns, self.spans[level, _TURNS])
            turns += int(self._merge(level, first, leaf, total) | (turns > 0))
            # An overrun stops short of the limit, so that reaching it still means what it did.
            turned = turns > (pace.overrun if height - level < pace.max_depth - 1 else 0)
            first, total = self.spans[level, _FIRST], _row(_SUM, level)
        self.spans[level, _FIRST], self.spans[level, _LAST], self.spans[level, _SUM] = first, leaf, total
        self.spans[level, _TURNS] = turns
        return level + int(level > 0), turned

    def _merge(self, level: int, first: int, last: int, total: int) -> bool:
        """Join a new span to the old one at `level`, and say whether they make a U-turn.

        Beside the whole, each span is tested with the nearest point of the other one. That catches
        the turns that fall between them.
        """
        momenta, spans = self.momenta, self.spans
        old_first, old_last = momenta[spans[level, _FIRST]], momenta[spans[level, _LAST]]
        new_first, new_last = momenta[first], momenta[last]
        old_sum, new_sum = momenta[spans[level, _SUM]], momenta[total]
        whole_start = whole_end = early_start = early_end = late_start = late_end = 0.0
        for i in range(self.dim):
            whole, early, late = old_sum[i] + new_sum[i], old_sum[i] + new_first[i], old_last[i] + new_sum[i]
            whole_start += whole * old_first[i]
            whole_end += whole * new_last[i]
            early_start += early * old_first[i]
            early_end += early * new_first[i]
            late_start += late * old_last[i]
            late_end += late * new_last[i]
            momenta[_row(_SUM, level), i] = whole
        return min(whole_start, whole_end, early_start, early_end, late_start, late_end) <= 0


def _trailing_ones(number: int) -> int:
    count = 0
    while shift_right(number, count) & 1:
        count += 1
    return count
