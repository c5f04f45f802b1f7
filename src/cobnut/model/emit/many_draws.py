"""Run a function of one draw over many draws."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.model.emit.script import Expr, Script
from cobnut.target.layout import take
from cobnut.target.variables import Variable, Variables

if TYPE_CHECKING:
    from cobnut.compiler.program import Program

# Fewer rows than this take less time in plain Python than compiling does.
_WORTH_COMPILING = 1000
_WORTH_COMPILING_HELPERS = 50  # which may hold a solver
_HELD_VALUES = 1 << 22


class RowMap:
    """A function from vectors to vectors, applied to each row of a matrix. A failed point gives NaN.

    It is compiled once it has seen `plain_rows`. The two forms round differently, so that must be 0 for
    a sampler's draws, which come in blocks whose lengths depend on the clock.
    """

    def __init__(
        self, function: Callable[[np.ndarray], np.ndarray], n_in: int, n_out: int, plain_rows: int
    ) -> None:
        self.function, self.n_in, self.n_out = function, n_in, n_out
        self._plain_rows_left = plain_rows

    @cached_property
    def _program(self) -> "Program | None":
        from cobnut.compiler.program import Program

        try:
            return Program(self.function, self.n_in)
        except CompileError:
            return None  # a helper outside the compiled subset still runs, as Python

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        self._plain_rows_left -= len(rows)
        if self._plain_rows_left <= 0 and self.n_in and self._program is not None:
            return np.asarray(self._program.values(np.ascontiguousarray(rows)))
        return self.in_python(rows)

    def in_python(self, rows: np.ndarray) -> np.ndarray:
        results = np.empty((len(rows), self.n_out))
        with np.errstate(all="ignore"):
            for k, row in enumerate(rows):
                try:
                    results[k] = self.function(row)
                except (ArithmeticError, np.linalg.LinAlgError):
                    results[k] = np.nan
        return results


class ManyDraws:
    """Some values of a script, for many draws of the parameters that they depend on."""

    def __init__(self, script: Script, values: Sequence[Expr], plain_rows: int | None = None) -> None:
        if plain_rows is None:
            plain_rows = _WORTH_COMPILING_HELPERS if script.has_helpers else _WORTH_COMPILING
        shapes = {name: np.shape(script.examples[code]) for code, name in script.input_names.items()}
        needed = frozenset[str]().union(*(value.inputs for value in values))
        self.inputs = Variables(Variable(name, shape) for name, shape in shapes.items() if name in needed)
        self.outputs = Variables(Variable(str(k), value.shape) for k, value in enumerate(values))
        compute, places = (
            script.returning(values),
            [(v.name, self.inputs.slices[v.name], v.shape) for v in self.inputs],
        )

        def flat(x: np.ndarray) -> np.ndarray:
            results = compute({name: take(x, where, shape) for name, where, shape in places})
            return np.concatenate([np.ravel(result) for result in results])

        self._map = RowMap(flat, self.inputs.size, self.outputs.size, plain_rows)

    def flat(self, draws: Mapping[str, np.ndarray], count: int) -> np.ndarray:
        rows = np.empty((count, self.inputs.size))
        for variable in self.inputs:
            rows[:, self.inputs.slices[variable.name]] = draws[variable.name].reshape(count, variable.size)
        return self._map(rows)

    def blocks(
        self, draws: Mapping[str, np.ndarray], count: int
    ) -> Iterator[tuple[dict[str, np.ndarray], int]]:
        """As many draws at a time as there is room for the values of, with their number."""
        step = max(1, _HELD_VALUES // max(1, self.outputs.size))
        for start in range(0, count, step):
            yield {name: x[start : start + step] for name, x in draws.items()}, min(step, count - start)

    def totals(self, draws: Mapping[str, np.ndarray], count: int) -> np.ndarray:
        """The sum of each value's elements, as (values, draws)."""
        sums = (
            [x.reshape(n, -1).sum(axis=1) for x in self(some, n)] for some, n in self.blocks(draws, count)
        )
        return np.concatenate([np.empty((len(self.outputs), 0)), *sums], axis=1)

    def __call__(self, draws: Mapping[str, np.ndarray], count: int) -> list[np.ndarray]:
        return list(self.outputs.unpack(self.flat(draws, count)).values())
