"""The variables of one call, and the flags that stand for `continue`, `break` and `return`."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Collection
from typing import Any

from cobnut.compiler.errors import Location
from cobnut.compiler.frontend.control import Raised, fork, readable
from cobnut.compiler.frontend.forms import MaybeBound
from cobnut.compiler.frontend.heap import UNBOUND, UNUSED, heap
from cobnut.compiler.frontend.source import is_own
from cobnut.compiler.frontend.syntax import captured_names
from cobnut.compiler.ir.emit import require, static

# Each implies those before it. They are variables like any other, so branches merge them.
SKIPPING, LEAVING_LOOP, RETURNING = JUMPS = "$continue", "$break", "$return"
RESULT = "$result"


class Scope:
    def __init__(
        self,
        node: ast.AST,
        names: Collection[str],
        namespace: dict[str, Any],
        filename: str,
        parent: Scope | None = None,
    ) -> None:
        self.node = node
        self.names = set(names)
        self.namespace = namespace
        self.filename = filename
        self.parent = parent
        self.block = heap().block
        self.variables: dict[str, Any] = heap().own(dict.fromkeys(JUMPS, False) | {RESULT: UNUSED})
        self.float_names: dict[ast.AST, set[str]] = {}  # what each loop was found to turn into floats
        # Inside cobnut's own code, the line to blame is the user's call.
        self.is_blamed = not is_own(filename) or heap().location is None or is_own(heap().location.filename)  # type: ignore[union-attr]

    def point_at(self, node: ast.stmt | ast.expr) -> None:
        if self.is_blamed:
            end = node.end_col_offset if node.end_lineno == node.lineno else None
            heap().location = Location(self.filename, node.lineno, node.col_offset, end)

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
            raise Raised(kind(f"name {name!r} has no value here"), heap().location)
        if isinstance(value, MaybeBound):
            require(value.is_bound, kind, f"name {name!r} has no value here")
            value = value.value
        return readable(value, f"`{name}`")

    def write(self, name: str, value: Any) -> None:
        heap().assign((self.owner_of(name) or self).variables, name, value)

    def flag(self, jump: str) -> Any:
        return static(self.variables[jump])

    def set_flags(self, value: Any, jumps: Collection[str]) -> None:
        for jump in jumps:
            if self.flag(jump) is not value:
                heap().assign(self.variables, jump, value)

    def jump(self, jump: str) -> None:
        self.set_flags(True, JUMPS[: JUMPS.index(jump) + 1])
        if jump == RETURNING and heap().block is not self.block:
            for name in self.names - captured_names(self.node):  # nothing is left to merge on this path
                heap().assign(self.variables, name, UNUSED)

    def unless(self, jump: str, action: Callable[[], Any]) -> None:
        """Do the action on the paths that have not made this jump."""
        jumped = self.flag(jump)
        if jumped is False:
            action()
        elif jumped is not True:

            def proceed() -> None:
                self.set_flags(False, JUMPS[JUMPS.index(jump) :])
                heap().assign(self.variables, RESULT, UNUSED)
                action()

            furthest = [other for other in JUMPS if self.flag(other) is jumped][-1]
            fork(jumped, lambda: self.jump(furthest), proceed)
