"""The `try` statements around the code that is being traced."""

import ast
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Protocol

from cobnut.compiler.ir.nodes import Value

# The keys of `Tracer.unwinding`: whether an exception is on its way to a handler, and that handler's number.
LEAVING, HANDLER = "leaving", "handler"


class Handler(NamedTuple):
    kinds: tuple[type[BaseException], ...]
    number: int  # from 1, and unlike that of any handler around it
    rejects: bool  # all that it does is make the density zero, so an error may as well end the evaluation
    asking: ast.ExceptHandler | None = None  # its clause, if that needs to know which class it has caught


class Guard:
    """One `try`, in the call that has these variables. `needed` are those that its handlers may read."""

    def __init__(
        self, handlers: Sequence[Handler], variables: dict[str, object], needed: Collection[str]
    ) -> None:
        self.handlers = handlers
        self.targets: set[int] = set()  # the handlers, its own or outer ones, that its body may leave for
        self._needed = {id(variables): needed}

    def abandons(self, variables: dict[str, object], captured: Collection[str]) -> None:
        """Note a call made in the body. An exception leaves nothing of it but what closures hold."""
        self._needed[id(variables)] = captured

    def needs(self, container: object, key: object) -> bool:
        return key in self._needed.get(id(container), (key,))


class Exits(Protocol):
    """The stretch of code that an exception would leave; see `control.py`."""

    def leave_unless(self, condition: Value | bool, handler: Handler) -> None: ...

    def leave_if(self, condition: Value | bool, handler: Value | int) -> None: ...


def innermost(guards: Sequence[Guard], test: Callable[[Handler], bool]) -> Handler | None:
    return next((handler for guard in reversed(guards) for handler in guard.handlers if test(handler)), None)
