"""A log density in one system of coordinates, compiled on first use."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.target.layout import Coordinates, describe_point

if TYPE_CHECKING:
    from cobnut.compiler.program import Program

# Finding the parameter to blame for a bad start costs a few evaluations for each one tried.
_MOST_SUSPECTS = 200


class StartError(ValueError):
    """The density or its gradient is not finite where a method was asked to start."""


class Density:
    """`function` is plain Python of one coordinate vector, and `program` is its compiled form."""

    as_given: Callable[[Any], Any] | None = None  # `function`, on the caller's own data and not on copies
    python_cost: float | None = None  # of `function`; see `spot_checks.py`
    _checked: tuple[np.ndarray, Any] | None = None  # a point, and what `function` gave there when compiled

    def __init__(
        self, coordinates: Coordinates, function: Callable[[Any], Any], is_users: bool = False
    ) -> None:
        self.is_users = is_users  # written by the user, rather than generated from a model
        self.coordinates = coordinates
        self.function = function
        self.dim = coordinates.dim
        self.lower, self.upper = coordinates.lower, coordinates.upper
        self.integer, self.is_user_scale = coordinates.integer, coordinates.is_user_scale

    @property
    def names(self) -> list[str]:
        return self.coordinates.names

    def to_user(self, xs: np.ndarray) -> np.ndarray:
        return self.coordinates.to_user(np.asarray(xs, dtype=float))

    def from_user(self, values: np.ndarray) -> np.ndarray:
        return self.coordinates.from_user(np.asarray(values, dtype=float))

    @cached_property
    def program(self) -> "Program":
        return self.compile(gradient=not self.integer.any())

    @cached_property
    def traced(self) -> "Program":
        """The program before it has been checked, and before any machine code is made."""
        from cobnut.compiler.program import Program

        return Program(self.function, self.dim, walls=self.is_users, example=self.given_starts()[0])

    def compile(self, gradient: bool) -> "Program":
        """Make `program` now. A method that needs no gradient saves compiling one by saying so."""
        if "program" in vars(self):
            return self.program
        start, program = self.given_starts()[0], self.traced
        if program.shape != ():
            raise ValueError(
                f"The function returns an array of shape {program.shape}, but a log density is one number. "
                "Add up its terms with np.sum."
            )
        if gradient:
            # The gradient's code gives the value too. If there is none, that matters only to who asks for it.
            with contextlib.suppress(CompileError):
                program.entry("gradient")
            if self.is_users:
                program.warn_of_jumps()
        self._verify(program, start)
        self.program = program
        return program

    def _verify(self, program: "Program", start: np.ndarray) -> None:
        nearby = self.jittered(start)
        self._checked = start, program.verify([start])[0]
        with contextlib.suppress(TypeError, AttributeError):  # as where a list is used as an array
            if np.isfinite(program.verify([nearby], self.as_given)[0]) or not self.as_given:
                return
        program.verify([nearby])

    def reads_the_same_data(self) -> bool:
        """As when it was compiled. The program keeps its copy of a global that has since been changed."""
        from cobnut.compiler.analyses.agreement import in_python

        if self._checked is None:
            return True
        return np.array_equal(in_python(self.function, self._checked[0]), self._checked[1], equal_nan=True)

    def jittered(self, x: np.ndarray) -> np.ndarray:
        """A nearby point inside the bounds, because zeros hide most mistakes."""
        # An irrational rotation gives distinct steps of both signs without the cost of importing np.random.
        direction = (np.arange(1, self.dim + 1) * 0.7548776662466927) % 1 - 0.5
        moved = np.clip(x + 0.4 * direction * np.where(x == 0, 1.0, np.abs(x)), self.lower, self.upper)
        return np.where(self.integer, x, (x + moved) / 2)

    def given_starts(self) -> np.ndarray:
        """The layout's starting points in these coordinates, unchecked against the density."""
        starts = self.coordinates.layout.starts
        xs = self.from_user(starts)
        for start, x in zip(starts, xs, strict=True):
            if not np.isfinite(x).all():
                wrong = [name for name, value in zip(self.names, x, strict=True) if not np.isfinite(value)]
                names = self.coordinates.layout.variables.names
                chosen = np.isin(names, wrong)
                raise StartError(
                    f"The start has {describe_point(names, start, chosen if chosen.any() else None)}, "
                    "on the edge of its range. Start strictly inside the bounds."
                )
        return xs

    def starts(
        self, n_chains: int | None, rng: "np.random.Generator | None" = None, gradient: bool = True
    ) -> np.ndarray:
        """One checked start for each chain; or with None, the single start of an optimiser."""
        xs = self.given_starts()
        if len(xs) not in (1, n_chains or 1):
            wanted = "this method takes one start" if n_chains is None else f"n_chains is {n_chains}"
            raise ValueError(f"theta0 has {len(xs)} rows, one for each chain, but {wanted}.")
        for x in xs:
            if not self.is_usable(x, gradient):
                raise StartError(self.explain_failure(x))
        return np.array(np.broadcast_to(xs, (n_chains or 1, self.dim)), order="C")

    def is_usable(self, x: np.ndarray, gradient: bool) -> bool:
        if not gradient:
            return bool(np.isfinite(self.program.value(x)))
        value, slopes = self.program.value_and_grad(x)
        return bool(np.isfinite(value) and np.isfinite(slopes).all())

    def explain_failure(self, x: np.ndarray) -> str:
        value = self.program.value(x)
        if np.isfinite(value):
            problem = "The gradient of the log density is not finite"
            suspects = ~np.isfinite(self.program.value_and_grad(x)[1])
        else:
            problem = f"The log density is {value}"
            suspects = np.array([k < _MOST_SUSPECTS and self._mends(x, k) for k in range(self.dim)])
        names = self.coordinates.layout.variables.names
        chosen = np.isin(names, np.array(self.names)[suspects])
        where = describe_point(names, self.to_user(x), chosen if chosen.any() else None)
        parts = [f"{problem} at the start, where {where}.", self.locate_failure(x), self.advice]
        return "\n".join(part for part in parts if part)

    advice = "Start elsewhere, or declare the parameter's range with lower=, upper= or cn.positive."

    def locate_failure(self, x: np.ndarray) -> str:
        if reason := self.program.why_rejected(x):
            return f"The point is rejected, because {reason}"
        location = self.program.first_non_finite(x)
        return location.render() if location else ""

    def _mends(self, x: np.ndarray, k: int) -> bool:
        """Whether moving this one coordinate is enough to make the density finite."""
        for candidate in (x[k] + 1, x[k] - 1, -x[k], 1.0 if self.integer[k] else 0.5):
            moved = x.copy()
            moved[k] = candidate
            try:
                if self.lower[k] <= candidate <= self.upper[k] and np.isfinite(self.program.value(moved)):
                    return True
            except Exception:  # the user's own checks may object to a point they never chose
                continue
        return False
