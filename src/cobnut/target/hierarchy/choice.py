"""Whether a density is sampled through a map. Most are ruled out here, before any more is imported."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.ir.analysis import used_in
from cobnut.compiler.structure.screen import Screen
from cobnut.target.density import Density

if TYPE_CHECKING:
    from cobnut.compiler.program import Program
    from cobnut.compiler.structure.tape import Recorder
    from cobnut.target.hierarchy.program import HierarchyMap

FEWEST_WITHOUT_SCALES = 300  # coordinates. The sampler soon learns the correlations of fewer
_FEWEST_IN_LAPACK = 17  # coordinates, below which a large matrix is not a prior's
NO_SCALES = "no parameter sets the scale of others"
_MOST_COORDINATES = 200_000  # a term's place and its atom must fit in one integer


class Choice(NamedTuple):
    map: "HierarchyMap | None"
    reason: str


class _Chooser:
    """For one program. It keeps its last choice, which holds while the start and the data stay the same."""

    def __init__(self, program: "Program") -> None:
        self._obstacle = _obstacle(program)
        if not self._obstacle and program.dim >= _FEWEST_IN_LAPACK and program.uses_blas:
            with suppress(CompileError):
                program = program.in_loops()
        if not self._obstacle and (op := Screen(program.stages.plain).opaque):
            where = f" ({op.location})" if op.location else ""
            self._obstacle = f"the compiler cannot see inside a call{where}"
        self._stages = program.stages
        self._last: tuple[bytes, Choice] | None = None

    @cached_property
    def _recorder(self) -> "Recorder":
        from cobnut.compiler.structure.tape import Recorder

        return Recorder(self._stages.rewritten)

    @cached_property
    def _changing_data(self) -> list[np.ndarray]:
        values = dict.fromkeys(used_in(self._stages.rewritten))
        return [value.array for value in values if value.array is not None and not value.read_only]

    def choose(self, density: Density, find_start: Callable[[], np.ndarray]) -> Choice:
        if self._obstacle:
            return Choice(None, f"none, because {self._obstacle}")
        start = find_start()
        key, last = b"".join(array.tobytes() for array in (start, *self._changing_data)), self._last
        if last is None or last[0] != key:
            from cobnut.target.hierarchy.decision import decide

            try:
                last = self._last = key, decide(density, self._recorder, start)
            except CompileError:
                self._obstacle = "a function in the density has no second derivative"
                return self.choose(density, find_start)
        return last[1]


_choosers: "WeakKeyDictionary[Program, _Chooser]" = WeakKeyDictionary()


def choose(density: Density, find_start: Callable[[], np.ndarray]) -> Choice:
    """`find_start` gives a point at which the density and its gradient are finite."""
    if (program := density.compiled) is None:
        return Choice(None, "none, because the density is not compiled")
    if program not in _choosers:
        _choosers[program] = _Chooser(program)
    return _choosers[program].choose(density, find_start)


def _obstacle(program: "Program") -> str | None:
    if program.has_solvers:
        return "the density has a solver in it"
    if program.dim > _MOST_COORDINATES:
        return f"there are over {_MOST_COORDINATES:,} parameters"
    if program.dim < FEWEST_WITHOUT_SCALES and not Screen(program.stages.plain).has_scales:
        return NO_SCALES
    return None
