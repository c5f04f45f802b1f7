"""`solve_ivp`'s events. Each is one more switch of the right-hand side, at which its sign changes."""

from collections.abc import Sequence

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.runtime.intrinsics import find_switches, is_known
from cobnut.library.scipy.outcomes import shaken
from cobnut.library.signatures import Args, Function, Matrix, Switches, Vector
from cobnut.ode.explicit import Field
from cobnut.ode.problem import Problem
from cobnut.ode.regimes import Crossing


class Events:
    """`sign` turns the solver's clock into the user's time."""

    def __init__(
        self, functions: Function | Sequence[Function], args: Args, sign: float, problem: Problem
    ) -> None:
        self.functions = (functions,) if callable(functions) else tuple(functions)
        self.sign, self.rtol, n = sign, problem.settings.rtol, len(problem.y0)

        def values_at(
            t: float, y: Vector
        ) -> Vector:  # not a method, whose decisions would count as the solver's own
            values = np.hstack([function(sign * t, y.copy(), *args) for function in self.functions])
            if len(values) != len(self.functions):
                raise ValueError("An event function must return one number.")
            return values

        self._values = values_at
        self.directions = tuple([getattr(function, "direction", 0) for function in self.functions])
        limits = tuple([getattr(function, "terminal", None) or 0 for function in self.functions])
        if not is_known(limits):
            raise CompileError("An event's `terminal` must not depend on parameters.")
        if any(limit < 0 or limit != int(limit) for limit in limits):
            raise ValueError("The `terminal` attribute of each event must be a boolean or positive integer.")
        self.limits = np.array(limits, dtype=int)
        self.can_end = any(limits)
        self.end, self.last_state = np.inf, np.zeros(n)  # where an event has ended the solve
        # Each list starts with a row that fixes its shape.
        self._rows = tuple([[np.zeros(1 + n)] for _ in self.functions])

    @property
    def has_ended(self) -> bool:
        return self.end < np.inf

    def restart(self) -> None:
        self.end = np.inf
        for rows in self._rows:
            while len(rows) > 1:
                rows.pop()

    def added_to(
        self, switches: "Switches | None", field: Field, t: float, y: Vector, **options: bool
    ) -> "Switches | None":
        """The switches of the field, which may be None, and those of the events."""

        def both(t: float, y: Vector) -> Vector:
            values = self._values(t, y)
            return np.concatenate([field(t, y), 1.0 * (values > 0) - (values < 0)])

        found = find_switches(both, t, y, **options)
        # No solution slides along an event, nor does an event's value enter the rates.
        return found and found._replace(
            jump_with=switches.jump_with if switches else (False, False),
            has_edges=switches is not None and switches.has_edges,
        )

    def note(self, crossing: Crossing) -> None:
        _, _, t, y, before, after = crossing
        for k, rows in enumerate(self._rows):
            if after[k] != before[k] and (after[k] - before[k]) * self.directions[k] >= 0:
                rows.append(np.append(self.sign * t, y))
                if len(rows) - 1 == self.limits[k]:
                    self.end, self.last_state[:] = t, y

    def note_end(self, sides: Vector, t: float, y: Vector) -> None:
        """An event also happens if it only reaches zero at the very end, as `t - end` does."""
        if not self.has_ended:
            self.note(Crossing(t, y, t, y, sides, np.where(self._values(t, y) == 0, 0.0, sides)))

    def _found(self, rows: list[Vector]) -> Matrix:
        table = np.array(rows)
        return shaken(table, lambda: self.rtol * np.max(np.abs(table), axis=0))[1:]

    def times(self) -> list[np.ndarray]:
        return [self._found(rows)[:, 0] for rows in self._rows]

    def states(self) -> list[np.ndarray]:
        return [self._found(rows)[:, 1:] for rows in self._rows]
