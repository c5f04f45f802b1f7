"""The map itself, its inverse and its derivative, in the compiled subset.

With the hyperparameters θ, the density of the effects is near that of a normal with precision H = L Lᵀ and
mean ū + H⁻¹ b, where H and b follow θ. The map takes (θ, z) to (θ, ū + L⁻ᵀ (L⁻¹ b + z)).

A wide term w wᵀ of the precision stays out of H. With v = L⁻¹ w, the factor L⁻ᵀ is then followed by a matrix
that shrinks the direction of v by √(1 + v·v).
"""

import math
from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.compiler.runtime.kernel import sparse_kernel
from cobnut.compiler.structure.replay import Replay
from cobnut.target.hierarchy.bounds import Squeeze, Straightened
from cobnut.target.hierarchy.cholesky import OVERRUN, Pattern
from cobnut.target.hierarchy.sliding import Slide


class Plan(NamedTuple):
    """`entries` are those of H, in the pattern of its factor, and then those of b."""

    hyper: np.ndarray  # the positions of θ
    effects: np.ndarray  # those of the rest, in the factor's order
    centre: np.ndarray  # ū
    pattern: Pattern
    wide: np.ndarray
    replay: Replay  # gives the atoms, from θ
    constant_entries: np.ndarray
    # The terms that are added to those, in groups with one atom. The places of the first `n_runs` groups are
    # consecutive, so these run in vector lanes.
    n_runs: int
    atoms: np.ndarray
    term_starts: np.ndarray
    term_places: np.ndarray
    term_coefficients: np.ndarray
    straightened: Straightened
    slide: Slide  # if it is in use, it stands for the replay and the terms

    def moves(self) -> bool:
        """Whether H is factorised anew at each θ."""
        return len(self.slide.solved) == 0

    def is_fixed(self) -> bool:
        return len(self.slide.factor) == 1


class Scratch(NamedTuple):
    """For one thread."""

    values: np.ndarray
    slopes: np.ndarray
    value_adjoints: np.ndarray
    entries: np.ndarray
    entry_adjoints: np.ndarray
    solved: np.ndarray  # L⁻¹ times each wide term, and then times b
    solved_adjoints: np.ndarray
    offsets: np.ndarray  # of the effects from ū
    standard: np.ndarray  # the same, before L⁻ᵀ
    work: np.ndarray
    point: np.ndarray
    z: np.ndarray  # for a squeeze; without one it stays zero
    squeeze: Squeeze
    interpreter: int
    interpreter_workspace: int


def new_scratch(plan: Plan, interpreter: int, workspace: int) -> Scratch:
    values, entries, n = plan.replay.recorded, plan.constant_entries, len(plan.effects)
    return Scratch(
        values.copy(),
        np.zeros((len(plan.replay.steps), 2)),
        np.zeros_like(values),
        np.append(entries, np.zeros(OVERRUN)),
        np.zeros(len(entries) + OVERRUN),
        np.zeros((len(plan.wide) + 1, n)),
        np.zeros((len(plan.wide) + 1, n)),
        np.zeros(n),
        np.zeros(n),
        np.zeros(n + OVERRUN),
        np.zeros(n + len(plan.hyper)),
        np.zeros(n),
        Squeeze.new(n),
        interpreter,
        workspace,
    )


def _dot(table: np.ndarray, row: int, x: np.ndarray) -> float:
    total = 0.0
    for i in range(table.shape[1]):
        total += table[row, i] * x[i]
    return total


class Map:
    def __init__(self, plan: Plan, scratch: Scratch) -> None:
        self.plan, self.scratch, self.pattern = plan, scratch, plan.pattern
        self.n, self.n_wide, self.n_entries = len(plan.effects), len(plan.wide), len(plan.pattern.rows)
        self.n_steps = len(plan.replay.steps)
        self.squeezing = plan.straightened, plan.pattern, scratch.entries

    def _stretch(self, k: int) -> float:
        solved, total = self.scratch.solved, 1.0
        for i in range(self.n):
            total += solved[k, i] * solved[k, i]
        return math.sqrt(total)

    def _shrink(self, k: int, x: np.ndarray, undo: bool = False) -> None:
        solved, stretch = self.scratch.solved, self._stretch(k)
        weight = _dot(solved, k, x) / (1.0 + stretch) * (1.0 if undo else -1.0 / stretch)
        for i in range(self.n):
            x[i] += weight * solved[k, i]

    def _pull_shrink(self, k: int, x: np.ndarray, adjoint: np.ndarray) -> None:
        """Undo a shrinking of x, and pull its adjoint back."""
        solved, stretch = self.scratch.solved, self._stretch(k)
        self._shrink(k, x, undo=True)
        weight, along, pull = 1.0 / (stretch * (1.0 + stretch)), _dot(solved, k, x), _dot(solved, k, adjoint)
        by_length = along * pull * weight * weight * (2.0 + 1.0 / stretch)
        for i in range(self.n):
            slope = by_length * solved[k, i] - weight * (along * adjoint[i] + pull * x[i])
            self.scratch.solved_adjoints[k, i] += slope
            adjoint[i] -= weight * pull * solved[k, i]

    def _factorise(self, x: np.ndarray) -> None:
        """Fill the factor and `solved`, at the θ in x."""
        plan, scratch, work = self.plan, self.scratch, self.scratch.work
        for k in range(len(plan.hyper)):
            scratch.values[self.n_steps + k] = x[plan.hyper[k]]
        plan.replay.run(scratch.values, scratch.slopes, scratch.interpreter, scratch.interpreter_workspace)
        for q in range(len(plan.constant_entries)):
            scratch.entries[q] = plan.constant_entries[q]
        for k in range(plan.n_runs):
            value, first = scratch.values[plan.atoms[k]], plan.term_starts[k]
            place = plan.term_places[first]
            for q in range(plan.term_starts[k + 1] - first):
                scratch.entries[place + q] += value * plan.term_coefficients[first + q]
        for k in range(plan.n_runs, len(plan.atoms)):
            value = scratch.values[plan.atoms[k]]
            for q in range(plan.term_starts[k], plan.term_starts[k + 1]):
                scratch.entries[plan.term_places[q]] += value * plan.term_coefficients[q]
        self.pattern.factorise(scratch.entries, work)
        for k in range(self.n_wide + 1):
            for i in range(self.n):
                work[i] = plan.wide[k, i] if k < self.n_wide else scratch.entries[self.n_entries + i]
            self.pattern.solve(scratch.entries, work)
            for earlier in range(k):
                self._shrink(earlier, work)
            for i in range(self.n):
                scratch.solved[k, i] = work[i]

    def prepare(self, x: np.ndarray) -> float:
        """All that depends on θ alone. Gives the log Jacobian, or NaN if the quadratic fails at this θ.

        There the map is the identity. Each θ may have a map of its own, so the posterior stays exact.
        """
        plan, scratch, starts = self.plan, self.scratch, self.pattern.starts
        if plan.moves():
            self._factorise(x)
        else:
            plan.slide.place(x, plan.hyper, scratch.entries, scratch.solved)
            for j in range(0 if plan.is_fixed() else self.n):
                scratch.entries[starts[j]] = 1.0 / scratch.entries[starts[j]]
        log_jacobian = (
            0.0 if plan.is_fixed() else -self.pattern.log_determinant(scratch.entries, scratch.work)
        )
        for k in range(self.n_wide + 1):
            stretch = self._stretch(k)
            log_jacobian -= math.log(stretch) if k < self.n_wide else 0.0 if stretch < math.inf else math.nan
        return log_jacobian if abs(log_jacobian) < math.inf else math.nan

    def forward(self, x: np.ndarray) -> float:
        """Fill `point`, and give the log Jacobian as `prepare` does; or -inf, if that is out of bounds."""
        plan, scratch = self.plan, self.scratch
        for i in range(len(x)):
            scratch.point[i] = x[i]
        log_jacobian = self.prepare(x)
        if not math.isnan(log_jacobian):
            for i in range(self.n):
                scratch.standard[i] = scratch.solved[self.n_wide, i] + x[plan.effects[i]]
            for k in range(self.n_wide - 1, -1, -1):
                self._shrink(k, scratch.standard)
            for i in range(self.n):
                scratch.offsets[i] = scratch.standard[i]
            self.pattern.solve_transposed(scratch.entries, scratch.offsets)
            if plan.straightened.is_squeezed:
                for i in range(self.n):
                    scratch.z[i] = x[plan.effects[i]]
                log_jacobian += scratch.squeeze.apply(*self.squeezing, scratch.z, scratch.offsets)
            for i in range(self.n):
                scratch.work[i] = scratch.offsets[i]
            log_jacobian += plan.straightened.bend(scratch.offsets, scratch.work)
            for i in range(self.n):
                scratch.point[plan.effects[i]] = plan.centre[i] + scratch.work[i]
            return log_jacobian if log_jacobian > -math.inf else -math.inf
        return log_jacobian

    def pull_back(self, out: np.ndarray) -> None:
        """After `forward`. `out` has a value and its gradient at `point`, and gains the Jacobian's."""
        plan, scratch, pattern, work = self.plan, self.scratch, self.pattern, self.scratch.work
        factor, adjoints = scratch.entries, scratch.entry_adjoints
        for i in range(self.n):
            work[i] = out[1 + plan.effects[i]]
        plan.straightened.pull_back(scratch.offsets, work)
        for q in range(0 if plan.is_fixed() else self.n_entries):
            adjoints[q] = 0.0
        if plan.straightened.is_squeezed:
            scratch.squeeze.pull_back(pattern, factor, adjoints, scratch.z, scratch.offsets, work)
        pattern.solve(factor, work)
        if not plan.is_fixed():
            pattern.subtract_outer(adjoints, scratch.offsets, work)
            pattern.subtract_diagonal(adjoints, factor)  # the Jacobian's own
        for k in range(self.n_wide):
            weight = -1.0 / self._stretch(k) ** 2
            for i in range(self.n):
                scratch.solved_adjoints[k, i] = weight * scratch.solved[k, i]
            self._pull_shrink(k, scratch.standard, work)
        for i in range(self.n):
            out[1 + plan.effects[i]] = work[i] + scratch.z[i]
            scratch.solved_adjoints[self.n_wide, i] = work[i]
        if plan.moves():
            self._pull_solves()
            self._pull_entries(out)
        else:
            plan.slide.pull_back(scratch.point, plan.hyper, adjoints, scratch.solved_adjoints, out)

    def _pull_solves(self) -> None:
        scratch, work, solved = self.scratch, self.scratch.work, self.scratch.standard
        for k in range(self.n_wide, -1, -1):
            for i in range(self.n):
                solved[i], work[i] = scratch.solved[k, i], scratch.solved_adjoints[k, i]
            for earlier in range(k - 1, -1, -1):
                self._pull_shrink(earlier, solved, work)
            self.pattern.solve_transposed(scratch.entries, work)
            if k == self.n_wide:
                for i in range(self.n):
                    scratch.entry_adjoints[self.n_entries + i] = work[i]
            self.pattern.subtract_outer(scratch.entry_adjoints, work, solved)

    def _pull_entries(self, out: np.ndarray) -> None:
        plan, scratch, adjoints = self.plan, self.scratch, self.scratch.entry_adjoints
        self.pattern.pull_back(scratch.entries, adjoints, scratch.work)
        for k in range(len(scratch.values)):
            scratch.value_adjoints[k] = 0.0
        for k in range(plan.n_runs):
            total, first = 0.0, plan.term_starts[k]
            place = plan.term_places[first]
            for q in range(plan.term_starts[k + 1] - first):
                total += adjoints[place + q] * plan.term_coefficients[first + q]
            scratch.value_adjoints[plan.atoms[k]] += total
        for k in range(plan.n_runs, len(plan.atoms)):
            total = 0.0
            for q in range(plan.term_starts[k], plan.term_starts[k + 1]):
                total += adjoints[plan.term_places[q]] * plan.term_coefficients[q]
            scratch.value_adjoints[plan.atoms[k]] += total
        plan.replay.pull_back(scratch.slopes, scratch.value_adjoints)
        for k in range(len(plan.hyper)):
            out[1 + plan.hyper[k]] += scratch.value_adjoints[self.n_steps + k]

    def invert(self, point: np.ndarray) -> None:
        """In place."""
        plan, scratch, work = self.plan, self.scratch, self.scratch.standard
        if not math.isnan(self.prepare(point)):
            for i in range(self.n):
                work[i] = point[plan.effects[i]] - plan.centre[i]
            plan.straightened.unbend(work)
            for i in range(self.n):
                scratch.offsets[i] = work[i]
            self.pattern.multiply_transposed(scratch.entries, work)
            for k in range(self.n_wide):
                self._shrink(k, work, undo=True)
            for i in range(self.n):
                work[i] -= scratch.solved[self.n_wide, i]
            if plan.straightened.is_squeezed:
                scratch.squeeze.undo(*self.squeezing, work, scratch.offsets)
            for i in range(self.n):
                point[plan.effects[i]] = work[i]


@sparse_kernel
def mapped_gradient(
    x: np.ndarray, out: np.ndarray, plan: Plan, scratch: Scratch, density: int, workspace: int, at_bound: int
) -> int:
    """`density` is the address of the gradient in the coordinates that the map leads to.

    `at_bound` is the status for a straightened effect that is out of its bounds.
    """
    mapping = Map(plan, scratch)
    log_jacobian = mapping.forward(x)
    if log_jacobian == -math.inf:
        return at_bound
    status = call_native(density, scratch.point, out, workspace)
    if status == 0 and not math.isnan(log_jacobian):
        out[0] += log_jacobian
        mapping.pull_back(out)
    return status


@sparse_kernel
def map_rows(plan: Plan, scratch: Scratch, points: np.ndarray, log_jacobians: np.ndarray) -> None:
    """In place."""
    mapping = Map(plan, scratch)
    for row in range(len(points)):
        log_jacobian = mapping.forward(points[row])
        log_jacobians[row] = 0.0 if math.isnan(log_jacobian) else log_jacobian
        points[row] = scratch.point


@sparse_kernel
def invert_rows(plan: Plan, scratch: Scratch, points: np.ndarray) -> None:
    """In place."""
    mapping = Map(plan, scratch)
    for row in range(len(points)):
        mapping.invert(points[row])


@sparse_kernel
def factorise(pattern: Pattern, entries: np.ndarray) -> int:
    """`entries` has `OVERRUN` more than the pattern."""
    return pattern.factorise(entries, np.zeros(len(pattern.starts) + OVERRUN))
