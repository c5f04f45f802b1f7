"""The variables of one call, and the flags that stand for `continue`, `break` and `return`."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Collection, Iterator
from types import CellType
from typing import Any

from cobnut.compiler.errors import CompileError, Location
from cobnut.compiler.frontend.control import fork, readable
from cobnut.compiler.frontend.state.objects import UNBOUND, UNUSED, objects
from cobnut.compiler.frontend.state.signals import Raised
from cobnut.compiler.frontend.state.source import is_own
from cobnut.compiler.frontend.state.syntax import captured_names, global_names, last_lines
from cobnut.compiler.frontend.state.tracer import Frame, tracer
from cobnut.compiler.frontend.values.borrowing import write_outside
from cobnut.compiler.frontend.values.merging import SPENT, MaybeBound
from cobnut.compiler.frontend.values.sequences import Rows
from cobnut.compiler.ir.emit import require, static

# Each implies those before it. They are variables like any other, so branches merge them.
SKIPPING, LEAVING_LOOP, RETURNING = JUMPS = "$continue", "$break", "$return"
RESULT = "$result"
MAX_STEPS = 400_000


def _too_much_code() -> CompileError:
    obstacle = tracer().first_unrolled
    reason = (
        f"With its loops unrolled and its calls inlined, the function is too long: over {MAX_STEPS:,} steps."
    )
    if obstacle is None:
        return CompileError(reason, "Keep the values in NumPy arrays, and loop over those with `range`.")
    reason += f" A loop had to be unrolled, for this reason: {obstacle.reason}"
    return CompileError(reason, obstacle.instead, obstacle.location)


def require_steps_left(count: float) -> None:
    if tracer().steps + count > MAX_STEPS:
        raise _too_much_code()


class Scope:
    def __init__(
        self,
        node: ast.AST,
        names: Collection[str],
        namespace: dict[str, object],
        filename: str,
        parent: Scope | None = None,
    ) -> None:
        self.node = node
        self.names = set(names)
        self.namespace = namespace
        self.filename = filename
        self.parent = parent
        self.block = tracer().block
        self.caller = site[0] if (site := tracer().site) else None  # the user's code that is running
        self.variables: dict[str, Any] = objects().own(dict.fromkeys(JUMPS, False) | {RESULT: UNUSED})
        for guard in tracer().guards:
            guard.abandons(self.variables, captured_names(node))
        self.float_names: dict[ast.AST, set[str]] = {}  # what each loop was found to turn into floats
        self.handling: list[object] = []  # the exceptions whose handlers are running
        self.cells: dict[str, CellType] = {}  # of a live function, for the variables that outlive it
        self.convert: Any = None  # what each `return` passes its value through
        # Inside cobnut's own code, the line to blame is the user's call.
        self.is_own, caller = is_own(filename), tracer().location
        self.is_blamed = not self.is_own or caller is None or is_own(caller.filename)

    def point_at(self, node: ast.stmt | ast.expr) -> None:
        builder = tracer()
        builder.in_own_code = self.is_own
        if self.is_blamed:
            end = node.end_col_offset if node.end_lineno == node.lineno else None
            builder.location = Location(self.filename, node.lineno, node.col_offset, end)
            builder.site = self, node
        builder.steps += 1
        if builder.steps > MAX_STEPS:
            raise _too_much_code()

    def callers(self) -> Iterator[Frame]:
        """This one, and those that wait for it."""
        yield self
        if self.caller:
            yield from self.caller.callers()

    def owner_of(self, name: str) -> Scope | None:
        scope: Scope | None = self
        while scope is not None and name not in scope.names:
            scope = scope.parent
        return scope

    def peek(self, name: str) -> Any:
        if owner := self.owner_of(name):
            return owner.variables.get(name, UNBOUND)
        return self.namespace.get(name, vars(builtins).get(name, UNBOUND))

    def read(self, name: str) -> Any:
        value = self.peek(name)
        kind = UnboundLocalError if name in self.names else NameError
        if value is UNBOUND:
            raise Raised(kind(f"name {name!r} has no value here"), tracer().location)
        if isinstance(value, MaybeBound):
            require(value.is_bound, kind, f"name {name!r} has no value here")
            value = value.value
        return readable(value, f"`{name}`")

    def holds_iterator(self, name: str) -> bool:
        value = self.peek(name)
        return objects().is_iterator(value) if isinstance(value, Rows) else id(value) in objects().iterators

    def spend(self, name: str) -> None:
        """If the user's variable holds an iterator, which Python would now use up, refuse any later use."""
        if not self.is_own and self.holds_iterator(name):
            self.write(name, SPENT)

    def write(self, name: str, value: object) -> None:
        if name in global_names(self.node):
            write_outside(self.namespace, name, value)
        else:
            objects().assign((self.owner_of(name) or self).variables, name, value)

    def flag(self, jump: str) -> Any:
        return static(self.variables[jump])

    def set_flags(self, value: object, jumps: Collection[str]) -> None:
        for jump in jumps:
            if self.flag(jump) is not value:
                objects().assign(self.variables, jump, value)

    def jump(self, jump: str, line: int = 0) -> None:
        """After a `return` nothing is left to merge. Names settled before its line are not merged anyway."""
        self.set_flags(True, JUMPS[: JUMPS.index(jump) + 1])
        if jump == RETURNING and tracer().block is not self.block:
            unsettled = {name for name, last in last_lines(self.node).items() if last >= line}
            for name in sorted((self.names & unsettled) - captured_names(self.node)):
                objects().assign(self.variables, name, UNUSED)

    def unless(self, jump: str, action: Callable[[], object]) -> None:
        """Do the action on the paths that have not made this jump."""
        jumped = self.flag(jump)
        if jumped is False:
            action()
        elif jumped is not True:

            def proceed() -> None:
                self.set_flags(False, JUMPS[JUMPS.index(jump) :])
                objects().assign(self.variables, RESULT, UNUSED)
                action()

            furthest = [other for other in JUMPS if self.flag(other) is jumped][-1]
            fork(jumped, lambda: self.jump(furthest), proceed)
