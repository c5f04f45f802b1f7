"""A log density in one system of coordinates, compiled on first use."""

import contextlib
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

import numpy as np

from cobnut.compiler.errors import CompileError, Location
from cobnut.target.evaluator import Evaluator
from cobnut.target.layout import Coordinates
from cobnut.target.starts import Starts

if TYPE_CHECKING:
    from cobnut.compiler.program import Program

OfCoordinates = Callable[[np.ndarray], float]


class Density:
    """`function` is plain Python of one coordinate vector, and `program` is what methods run in its place.

    That is `foreign` if that has been set, and otherwise the function compiled, and checked at `examples`.
    A `lender` is the same function of the same coordinates, whose compiled code this one runs.
    """

    foreign: Evaluator | None = None
    as_given: OfCoordinates | None = None  # `function`, on the caller's own data and not on copies
    python_cost: float | None = None  # of `function`; see `spot_checks.py`
    _refusal: CompileError | None = None
    _checked: tuple[np.ndarray, np.ndarray] | None = None  # a point, and what `function` gave when compiled

    def __init__(
        self,
        coordinates: Coordinates,
        function: OfCoordinates,
        examples: Starts,
        is_users: bool = False,
        lender: "Density | None" = None,
    ) -> None:
        self.coordinates, self.function, self.examples = coordinates, function, examples
        self.is_users = is_users  # written by the user, rather than generated from a model
        self.announced: set[Location] = set()  # calls that stay in Python. A target's densities share it
        self._compiled: Program | None = lender.compiled if lender else None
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

    @property
    def example(self) -> np.ndarray:
        return np.asarray(self.examples.given(self)[0])

    @property
    def program(self) -> Evaluator:
        return self.compiled or cast(Evaluator, self.foreign)

    @property
    def compiled(self) -> "Program | None":
        """`program`, where it is the compiler's work."""
        program = None if self.foreign else self.compile()
        return None if self.foreign else program  # compiling may have set it

    @cached_property
    def traced(self) -> "Program":
        """The program before it has been checked, and before any machine code is made."""
        from cobnut.compiler.program import Program

        if self._refusal:
            raise self._refusal
        attempt = partial(Program, self.function, self.dim, walls=self.is_users, example=self.example)
        try:
            return attempt()
        except CompileError:
            if not self.is_users:
                raise
        from cobnut.library.automatic_externals import AutomaticExternals

        try:
            return attempt(watcher=AutomaticExternals())
        except CompileError as error:
            self._refusal = error
            raise

    @cached_property
    def proved_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.traced.bounds()

    def compile(self, gradient: bool | None = None) -> "Program":
        """A method that needs no gradient saves compiling one by saying so."""
        if self._compiled:
            return self._compiled
        start, program = self.example, self.traced
        if program.shape != ():
            raise ValueError(
                f"The function returns an array of shape {program.shape}, but a log density is one number. "
                "Add up its terms with np.sum."
            )
        if not program.is_best_differenced and (gradient or (gradient is None and not self.integer.any())):
            # The gradient's code gives the value too. If there is none, that matters only to who asks for it.
            with contextlib.suppress(CompileError):
                program.entry("gradient")
            if self.is_users:
                program.warn_of_jumps()
        self._verify(program, start)
        self._compiled = program
        if program.is_best_differenced:
            from cobnut.target.foreign import ForeignProgram

            self.foreign = ForeignProgram(self.dim, value=cast(OfCoordinates, program.value))
        for location, message in program.watcher.warnings().items() if program.watcher else ():
            if location not in self.announced:
                self.announced.add(location)
                warnings.warn_explicit(message, RuntimeWarning, "cobnut", 0)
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

    def is_usable(self, x: np.ndarray, gradient: bool) -> bool:
        if not gradient:
            return bool(np.isfinite(self.program.value(x)))
        value, slopes = self.program.value_and_grad(x)
        return bool(np.isfinite(value) and np.isfinite(slopes).all())
