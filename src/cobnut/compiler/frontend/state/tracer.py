"""The builder of a function that is being traced: where in the source it is, and what guards that place."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any, Protocol

from cobnut.compiler.analyses.decisions import Decisions
from cobnut.compiler.errors import CompileError, FailureKind, Location
from cobnut.compiler.explain.cautions import Cautions
from cobnut.compiler.frontend.state.guards import HANDLER, LEAVING, Exits, Guard, Handler, innermost
from cobnut.compiler.frontend.state.objects import UNUSED, Objects
from cobnut.compiler.frontend.state.signals import Lessons, NeedsStatic, Restart
from cobnut.compiler.ir.builder import Builder, current
from cobnut.compiler.ir.nodes import Failure, Value, ValueLike, as_value
from cobnut.compiler.ir.primitives import Primitive

Interpret = Callable[[FunctionType, Sequence[object], dict[str, object]], Any]


class Frame(Protocol):
    """One call in the traced code."""

    filename: str
    variables: dict[str, Any]

    def peek(self, name: str) -> object: ...

    def callers(self) -> Iterator["Frame"]: ...


class Tracer(Builder):
    """`interpret` traces a call of a Python function. It is given from above, since it makes calls itself."""

    def __init__(self, lessons: Lessons, interpret: Interpret) -> None:
        super().__init__()
        self.lessons, self.interpret = lessons, interpret
        self.objects, self.cautions, self.decisions = Objects(self, lessons), Cautions(), Decisions()
        # Where tracing is
        self.site: tuple[Frame, ast.stmt | ast.expr] | None = None  # the syntax at `location`
        self.in_own_code = True  # whether the syntax being traced is cobnut's
        self.may_have_stopped = False  # at a check
        self.call_depth = 0
        self.steps = 0  # nodes of syntax traced, counting every attempt
        self.first_unrolled: CompileError | None = None  # why a loop could not stay a loop
        self.converting: tuple[object, object] = (
            None,
            None,
        )  # a function about to be called, and its converter
        self.trusts_indices = False  # to be in range and not negative; see `unchecked_kernel`
        # Exceptions
        self.guards: tuple[Guard, ...] = ()
        self.stretch: Exits | None = None
        self.unwinding: dict[str, Any] = self.objects.own({LEAVING: False, HANDLER: UNUSED})
        self.trials: list[Location] = []  # of handlers; see `analyses/handlers.py`
        self.failure_trials: set[Location] = set()  # those among them of code that asks if a solver failed
        # How the numbers differ from plain Python's
        self.axisless: set[Value] = set()  # those that are arrays with no axes there
        self.python_floats: set[Value] = set()  # results of `math` and `float`, which are not NumPy's
        self.widened: set[Value] = set()  # floats that stand for an integer, where paths differ in type
        self.has_spectrum = False  # complex here, but real there at some points
        self.has_float_counts = False  # integers too large for 64 bits, held as floats
        self.tolerance = 0.0  # of the solvers that were traced

    @property
    def is_conditional(self) -> bool:
        """Whether some evaluations may not get to the code being traced."""
        return len(self.open) > 1 or self.may_have_stopped

    def pure(self, kind: Primitive, operands: Sequence[Value], type: str, by_lane: bool = False) -> Value:
        if not self.in_own_code:
            self.cautions.note_operation(kind, self.location)
        return self.decisions.note(kind, super().pure(kind, operands, type, by_lane))

    def widen(self, value: Value, type: str) -> Value:
        """`value`, in the type that it shares with the other paths."""
        converted = self.convert(value, type)
        if converted is not value:
            self.widened.add(converted)
        return converted

    def check(
        self,
        condition: ValueLike,
        failure: Failure,
        *values: ValueLike,
        raises: type[BaseException] | None = None,
    ) -> None:
        """For a rejection, `raises` is the exception that plain Python would raise there, if any."""
        if failure.exception is OverflowError and failure.location in self.lessons.wide_integers:
            raise NeedsStatic("This integer needs more than 64 bits.", "Compute it as a float.")
        self.may_have_stopped |= as_value(condition).constant is not True
        handler = self.handler_of(kind := failure.exception or raises)
        if kind and handler and not handler.rejects:
            if handler.asking and kind not in (known := self.lessons.caught[handler.asking]):
                known[kind] = failure.exception is None
                raise Restart
            assert self.stretch
            self.stretch.leave_unless(as_value(condition), handler)
        elif handler and failure.exception:
            message = f"{failure.exception.__name__} was caught"
            super().check(condition, Failure(None, message, failure.location, kind=FailureKind.CAUGHT))
        else:
            super().check(condition, failure, *values)

    def handler_of(self, kind: type[BaseException] | None) -> Handler | None:
        return innermost(self.guards, lambda handler: issubclass(kind, handler.kinds)) if kind else None

    @contextmanager
    def guarded_by(self, guards: Sequence[Guard]) -> Iterator[None]:
        """No guards suit a limit of the compiler's own, where plain Python raises nothing."""
        outer, self.guards = self.guards, tuple(guards)
        try:
            yield
        finally:
            self.guards = outer


def tracer() -> Tracer:
    builder = current()
    assert isinstance(builder, Tracer)
    return builder
