"""A density in the coordinates of a map, as the code that a sampler runs."""

import math
from functools import cached_property

import numpy as np

from cobnut.compiler.errors import AtWall
from cobnut.compiler.ir.primitives import Primitive
from cobnut.compiler.runtime.closure import Closure
from cobnut.compiler.runtime.workspace import Workspace
from cobnut.compiler.structure.replay import interpreter
from cobnut.target.evaluator import STAND_IN, EntryPoint, Evaluator
from cobnut.target.hierarchy import mapping
from cobnut.target.hierarchy.climbing import along, climb, tolerant
from cobnut.target.hierarchy.mapping import Plan

# In the units of `Program.cost`, for which loops that vectorise set the scale.
_PER_EFFECT, _PER_ENTRY, _PER_TERM, _PER_STEP, _PER_MULTIPLICATION = 150, 45, 25, 100, 12
_PER_STRAIGHTENED, _PER_SLOPE = 200, 6
_LONE_SHARE, _RUN_SHARE = 0.3, 0.25  # of those costs, for a column and a term in vector lanes
_OWN_STEPS = 50
_FURTHEST_START = 1.5  # in sds, for a typical effect


class HierarchyMap:
    """A change of coordinates, made about the point `reference`. It can be pickled.

    `primitives` are those of the plan's replay.
    """

    def __init__(self, plan: Plan, primitives: tuple[Primitive, ...], reference: np.ndarray) -> None:
        self.plan, self.primitives, self.reference = plan, primitives, reference
        self.start = reference  # where the pilot began
        self.dim = len(plan.hyper) + len(plan.effects)

    def new_scratch(self) -> tuple[mapping.Scratch, Workspace]:
        """The first is valid for as long as the second is kept."""
        entry = interpreter(self.primitives)
        workspace = entry.workspace()
        return mapping.new_scratch(self.plan, entry.address, workspace.address), workspace

    def around(self, program: Evaluator) -> "MappedProgram":
        return MappedProgram(program, self)

    def forward(self, xs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the point in the density's own coordinates, and the log Jacobian."""
        points, log_jacobians = np.array(xs, float, order="C"), np.empty(len(xs))
        scratch, _alive = self.new_scratch()
        mapping.map_rows(self.plan, scratch, points, log_jacobians)
        return points, log_jacobians

    def factor_at(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its entries, and `Scratch.solved`."""
        scratch, _alive = self.new_scratch()
        mapping.map_rows(self.plan, scratch, x[None].copy(), np.empty(1))
        return scratch.entries[: len(self.plan.pattern.rows)], scratch.solved

    def inverse(self, points: np.ndarray) -> np.ndarray:
        """Of one point, or of each row."""
        xs, (scratch, _alive) = np.array(points, float, order="C"), self.new_scratch()
        mapping.invert_rows(self.plan, scratch, xs.reshape(-1, self.dim))
        return xs

    @cached_property
    def signature(self) -> np.ndarray:
        """A few numbers that tell one map from another."""
        plan = self.plan
        sizes = (
            len(plan.slide.factor),
            len(plan.pattern.rows),
            len(plan.hyper),
            len(plan.straightened.effects),
        )
        return np.array([*sizes, np.abs(self.reference).sum()])

    @cached_property
    def cost(self) -> int:
        """What it adds to a gradient."""
        plan, pattern = self.plan, self.plan.pattern
        sweep = _PER_EFFECT * len(plan.effects) + _PER_ENTRY * len(pattern.rows)  # two solves
        sweep -= int((1 - _LONE_SHARE) * (_PER_EFFECT + _PER_ENTRY) * pattern.n_lone)
        cost: float = (
            _PER_STRAIGHTENED * len(plan.straightened.effects) + sweep * plan.straightened.is_squeezed
        )
        if not plan.moves():
            slopes = plan.slide.solved.size + (0 if plan.is_fixed() else plan.slide.factor.size)
            return int(cost + sweep * (0.6 if plan.is_fixed() else 1) + _PER_SLOPE * slopes)
        cost += 1.5 * (1 + len(plan.wide)) * sweep + _PER_EFFECT * len(pattern.row_entries)
        n_terms = len(plan.term_places) - (1 - _RUN_SHARE) * plan.term_starts[plan.n_runs]
        cost += _PER_TERM * n_terms + _PER_STEP * len(plan.replay.steps)
        return int(cost + _PER_MULTIPLICATION * (pattern.row_stops - pattern.row_entries).sum())


class _MappedWorkspace(Workspace):
    def __init__(self, hierarchy: HierarchyMap, entry: EntryPoint) -> None:
        self.inner = entry.workspace()
        scratch, self._interpreters = hierarchy.new_scratch()
        bound = hierarchy.plan, scratch, entry.address, self.inner.address, entry.n_causes + 1
        self.closure = Closure(mapping.mapped_gradient, hierarchy.dim, hierarchy.dim + 1, *bound)
        self.address = self.closure.environment

    def use_threads(self, count: int) -> None:
        self.inner.use_threads(count)

    def cancel(self) -> None:
        self.inner.cancel()


class _MappedEntry:
    """An `EntryPoint` with the statuses of the one inside it, and then one for a straightened bound."""

    def __init__(self, hierarchy: HierarchyMap, inner: EntryPoint) -> None:
        self._hierarchy, self._inner = hierarchy, inner
        self.n_causes = inner.n_causes + 1
        self.idle = [self.workspace()]
        self.address = self.idle[0].closure.address

    def workspace(self) -> _MappedWorkspace:
        return _MappedWorkspace(self._hierarchy, self._inner)

    def cause(self, status: int) -> str:
        return AtWall(" (a bound of an effect)") if status == self.n_causes else self._inner.cause(status)

    def error(self, status: int, workspace: Workspace) -> BaseException:
        assert isinstance(workspace, _MappedWorkspace)
        return self._inner.error(status, workspace.inner)


class MappedProgram:
    """The `Gradients` of `inner` in the coordinates of a map, with its Jacobian."""

    def __init__(self, inner: Evaluator, hierarchy: HierarchyMap) -> None:
        self.inner, self.map = inner, hierarchy

    def __reduce__(self) -> tuple[type["MappedProgram"], tuple[Evaluator, HierarchyMap]]:
        return MappedProgram, (self.inner, self.map)

    @cached_property
    def cost(self) -> int:
        return self.inner.cost + self.map.cost

    @cached_property
    def _entry(self) -> _MappedEntry:
        return _MappedEntry(self.map, self.inner.entry("gradient"))

    def entry(self, kind: str, /) -> EntryPoint:
        return self._entry if kind == "gradient" else _MappedEntry(self.map, self.inner.entry(kind))

    def start_from(self, point: np.ndarray) -> np.ndarray:
        """The coordinates of a point, with its effects drawn in for as long as that raises the density.

        The map holds near the posterior. A chain that starts thousands of sds away can lose itself. A start
        other than the pilot's may lead to another mode, so it first climbs by short steps of its own.
        """
        x, plan = self.map.inverse(point), self.map.plan
        if not np.mean(x[plan.effects] ** 2) <= _FURTHEST_START**2 and not np.array_equal(
            point, self.map.start
        ):
            point, given = point.copy(), along(self.inner.value_and_grad, point, plan.effects)
            with np.errstate(all="ignore"):
                point[plan.effects] = climb(given, point[plan.effects], _OWN_STEPS, 0.1, longest=1)[0]
            x = self.map.inverse(point)
        value, gradient = self.value_and_grad(x)
        if not math.isfinite(value + gradient.sum()):
            return self.map.inverse(self.map.reference)
        while True:
            nearer, offsets = x.copy(), (x - self.map.reference)[plan.hyper]
            if np.mean(x[plan.effects] ** 2) > _FURTHEST_START**2:
                nearer[plan.effects] /= 2
            elif not plan.moves():  # such a map holds only near its own hyperparameters
                nearer[plan.hyper] -= offsets / 2 * (abs(offsets) > plan.slide.limits / 4)
            higher, gradient = tolerant(self.value_and_grad)(nearer)
            if not (higher > value and np.isfinite(gradient).all()):
                break
            x, value = nearer, higher
        return x

    def value_and_grad(self, x: np.ndarray, /) -> tuple[float, np.ndarray]:
        return self._values(self._entry, x)

    def is_beyond_a_wall(self, x: np.ndarray) -> bool:
        """One of the density's own, which has a margin."""
        status, out = self._run(self._entry, x, raises=False)
        if status == 0:
            return bool(out[0] <= STAND_IN)
        return 0 < status < self._entry.n_causes and isinstance(self._entry.cause(status), AtWall)

    @cached_property
    def _margin(self) -> _MappedEntry:
        return _MappedEntry(self.map, self.inner.entry("margin"))

    def margin(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """How far inside the walls a point is, and the gradient of that."""
        return self._values(self._margin, x)

    def _values(self, entry: _MappedEntry, x: np.ndarray) -> tuple[float, np.ndarray]:
        status, out = self._run(entry, x, raises=True)
        return (-math.inf, np.full(self.map.dim, math.nan)) if status else (float(out[0]), out[1:])

    def _run(self, entry: _MappedEntry, x: np.ndarray, raises: bool) -> tuple[int, np.ndarray]:
        out = np.empty(self.map.dim + 1)
        try:
            workspace = entry.idle.pop()
        except IndexError:
            workspace = entry.workspace()
        status = workspace.closure(np.ascontiguousarray(x, float), out)
        if status >= 0:
            entry.idle.append(workspace)
        elif raises:
            raise entry.error(status, workspace)
        return status, out
