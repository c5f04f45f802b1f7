"""A Python function of one vector, compiled. `Program` is the front of this package."""

import math
import warnings
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.analyses.agreement import require_agreement, require_numerical_trouble
from cobnut.compiler.analyses.leeway import Leeway
from cobnut.compiler.analyses.rejections import with_any_walls, with_rejections
from cobnut.compiler.autodiff import special_points
from cobnut.compiler.errors import Location
from cobnut.compiler.frontend.state.signals import CallWatcher
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import work
from cobnut.compiler.ir.nodes import Block
from cobnut.compiler.ir.operations import Symbol
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.program.entry_points import ENTRY_POINTS
from cobnut.compiler.program.running import VectorFunction
from cobnut.compiler.program.stages import Stages
from cobnut.compiler.program.tracing import OfVector, traced
from cobnut.compiler.runtime.locking import compiling

_AGREEMENT = 1e-8  # with plain Python, relative to the size of the terms
_FEW_TRIPS = 1_000_000  # of each operation over all calls, below which they cost less than good code


class Program:
    """Tracing happens at once; each of value, gradient and so on is compiled when first used.

    With `walls`, the function is a log density, and the conditions that make it -inf become
    rejections. `example` is a point at which plain Python can show what external calls return.
    `shake` is for `analyses/leeway.py`, and `in_loops` for `structure/tape.py`, which cannot see into LAPACK.
    `n_calls` says about how often it will run, if that is so seldom that compiling may be the larger cost.
    """

    def __init__(
        self,
        function: OfVector,
        dim: int,
        rewrite: bool = True,
        *,
        walls: bool = False,
        example: np.ndarray | None = None,
        shake: np.ndarray | None = None,
        in_loops: bool = False,
        n_calls: float = math.inf,
        watcher: CallWatcher | None = None,
    ) -> None:
        self.function, self.dim, self.watcher = function, dim, watcher
        self._example = None if example is None else self._vector(example)
        with compiling():
            plain, tolerance, self._sites, self._cautions = traced(
                function, dim, self._example, shake, in_loops, watcher
            )
            self.shape = plain.yields[0].static_shape
            is_hasty = math.isfinite(n_calls) and n_calls * work(plain) < _FEW_TRIPS * sum(
                1 for _ in plain.walk()
            )
            plain = with_rejections(plain) if walls and not self.shape else plain
            self.stages = Stages(plain, rewrite, is_hasty)
        self.tolerance, self.has_solvers = max(tolerance, _AGREEMENT), tolerance > 0
        self._cautions.warn_of_source()

    def __getstate__(self) -> dict[str, object]:
        """The Python function stays behind."""
        return {
            name: vars(self)[name]
            for name in ("dim", "shape", "stages", "tolerance", "has_solvers", "_sites")
        }

    def entry(self, kind: str) -> VectorFunction:
        """One of the `ENTRY_POINTS`."""
        return self.stages.load(kind)

    def _vector(self, x: ArrayLike) -> np.ndarray:
        vector = np.ascontiguousarray(x, np.float64)
        if vector.shape != (self.dim,):
            raise ValueError(f"The point must have shape ({self.dim},), not {np.shape(x)}.")
        return vector

    def _run(self, kind: str, inputs: np.ndarray) -> np.ndarray:
        return self.entry(kind).run(inputs, math.nan if self.shape else -math.inf)

    def _shaped(self, flat: np.ndarray) -> np.ndarray | float:
        return flat.reshape(self.shape) if self.shape else float(flat[0])

    def value(self, x: ArrayLike) -> np.ndarray | float:
        """A float, or an array of `shape`."""
        if "value" not in self.stages.loaded and "gradient" in self.stages.loaded:
            return float(self._run("gradient", self._vector(x))[0])
        return self._shaped(self._run("value", self._vector(x)))

    def values(self, points: ArrayLike) -> np.ndarray:
        """The result for each row."""
        inputs = np.ascontiguousarray(points, np.float64)
        if inputs.ndim != 2 or inputs.shape[1] != self.dim:
            raise ValueError(f"The points must have shape (n, {self.dim}), not {inputs.shape}.")
        outputs = self.entry("value").run_rows(inputs)
        for row in np.flatnonzero(np.isnan(outputs)) if not self.shape else ():
            outputs[row] = self.value(inputs[row])  # tells a rejection from a NaN
        return outputs.reshape(len(inputs), *self.shape)

    def value_and_grad(self, x: ArrayLike) -> tuple[float, np.ndarray]:
        if self.shape:
            raise ValueError(
                f"Only a function that returns one number has a gradient, not one of shape {self.shape}."
            )
        out = self._run("gradient", self._vector(x))
        if self._has_blind_spots:
            out[1:] = special_points.mended_gradient(self.value, self.jvp, self._vector(x), out[1:])
        return float(out[0]), out[1:]

    @cached_property
    def _has_blind_spots(self) -> bool:
        return special_points.can_mend(self.stages.rewritten, lambda: self.stages.lowered("jvp"))

    @cached_property
    def hessians(self) -> special_points.Hessians:
        return special_points.Hessians()

    def jvp(self, x: ArrayLike, direction: ArrayLike) -> tuple[np.ndarray | float, np.ndarray | float]:
        """The value and its derivative along a direction, by forward mode."""
        out = self._run("jvp", np.concatenate([self._vector(x), self._vector(direction)]))
        return self._shaped(out[: len(out) // 2]), self._shaped(out[len(out) // 2 :])

    def hessian_vector(self, x: ArrayLike, direction: ArrayLike) -> np.ndarray:
        return self.hessians.times(self._second, self._gradient, self._vector(x), self._vector(direction))

    def _second(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        return self._run("hessian_vector", np.concatenate([x, direction]))[1 : 1 + self.dim]

    def _gradient(self, x: np.ndarray) -> np.ndarray:
        return self.value_and_grad(x)[1]

    def hessian(self, x: ArrayLike) -> np.ndarray:
        columns = np.reshape([self.hessian_vector(x, unit) for unit in np.eye(self.dim)], (self.dim,) * 2)
        return np.asarray((columns + columns.T) / 2)

    @cached_property
    def cost(self) -> int:
        """A count of the operations in one gradient."""
        return work(self.stages.lowered("gradient"))

    @property
    def uses_blas(self) -> bool:
        """Whether it calls BLAS or LAPACK, which should then be kept to one thread, or a kernel like them."""
        return any(".linalg." in op.symbol for op in self.stages.rewritten.find(Symbol))

    @property
    def calls_python(self) -> bool:
        return bool(self._sites)

    @property
    def is_best_differenced(self) -> bool:
        """Whether an automatic external call takes more numbers than the function does."""
        return any(site.wrapper.is_automatic and site.n_in > self.dim for site in self._sites)

    @cached_property
    def plain_cost(self) -> int:
        """A count of the operations in one value, as it was written."""
        return work(self.stages.plain)

    @cached_property
    def _has_stable_forms(self) -> bool:
        return any(op.has(traits.STABLE_FORM) for op in self.stages.plain.walk())

    def verify(
        self, points: Iterable[ArrayLike], function: OfVector | None = None, has_mass: bool = False
    ) -> list[np.ndarray]:
        """Compare with plain Python, and give its values. `has_mass` says that a fit has been there."""
        plain, values = function or self.function, []
        for point in map(self._vector, points):
            values.append(
                require_agreement(
                    plain, self.value, point, self.tolerance, self._has_stable_forms, self.leeway
                )
            )
            if has_mass and not np.isfinite(values[-1]) and np.isfinite(self.leeway(point)).all():
                require_numerical_trouble(plain, self.value, point)
        return values

    def leeway(self, x: np.ndarray) -> np.ndarray:
        """How far the errors of solvers, cobnut's or SciPy's, may move the value. The first call compiles."""
        if not self.has_solvers or "function" not in vars(self):
            return np.asarray(math.inf if self.has_solvers else 0.0)
        return self._leeway.at(x, self.value(x))

    @cached_property
    def _leeway(self) -> Leeway:
        with warnings.catch_warnings(action="ignore"):  # they have been given once
            return Leeway(
                lambda shake: (
                    Program(
                        self.function,
                        self.dim,
                        False,
                        example=self._example,
                        shake=shake,
                        watcher=self.watcher,
                    ).value
                )
            )

    def in_loops(self) -> "Program":
        """The same function traced again, with loops in the place of BLAS and LAPACK where there are any."""
        with warnings.catch_warnings(action="ignore"):  # they have been given once
            return Program(
                self.function, self.dim, example=self._example, in_loops=True, watcher=self.watcher
            )

    def warn_of_jumps(self) -> None:
        """For a method that follows gradients."""
        self._cautions.warn_of_jumps(self.stages.plain)

    @cached_property
    def _walled(self) -> Block | None:
        with compiling():
            return with_any_walls(self.stages.plain)

    @property
    def has_walls(self) -> bool:
        return self._walled is not None

    @property
    def with_walls_as_checks(self) -> Block:
        return self._walled or self.stages.plain

    @property
    def may_repeat(self) -> bool:
        """Whether it has any operation that is periodic."""
        return any(
            op.kind.name in ("sin", "cos", "tan", "mod", "floor", "rint") for op in self.stages.plain.walk()
        )

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds on each coordinate, outside which the density is proved to be zero."""
        if self._walled is None:
            return np.full(self.dim, -math.inf), np.full(self.dim, math.inf)
        from cobnut.compiler.analyses.bounds import proved_bounds

        return proved_bounds(self._walled)

    def first_non_finite(self, x: ArrayLike) -> Location | None:
        """The line at which an infinity or NaN in the value, or else in the gradient, starts."""
        from cobnut.compiler.explain.non_finite import with_labels

        kind = "gradient" if np.isfinite(self.value(x)) else "value"
        with compiling():
            labelled, locations = with_labels(optimise(ENTRY_POINTS[kind](self.stages.plain)))
            entry = VectorFunction(optimise(labelled))
        labels, failure, _ = entry.attempt(self._vector(x))
        return failure.location if failure else locations[int(labels.max())]

    def why_rejected(self, x: ArrayLike) -> str | None:
        """The cause and the line, if the point is rejected, as when a solver fails."""
        entry = self.entry("gradient" if "gradient" in self.stages.loaded else "value")
        return entry.attempt(self._vector(x))[2]

    def explain(self) -> str:
        """Which loops were vectorised, which rewrites fired, and which lines cost most."""
        from cobnut.compiler.explain.costs import explain

        with compiling():
            return explain(self.stages.lowered("value" if self.shape else "gradient"), self.stages.fired)
