"""Errors inside an operation with derivative rules of its own, such as a Cholesky factorisation.

Nothing can leave such an operation half-way. So where a handler would carry on after its error, it runs
twice: first without derivatives, only to report whether it fails, and then for its results.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.control import Stretch
from cobnut.compiler.frontend.state.guards import HANDLER, LEAVING, Guard
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays
from cobnut.compiler.ir.emit import apply, select, static
from cobnut.compiler.ir.nodes import FLOAT, Block


class _Reporting(calls.Traceable):
    """`fill`, with one more output: the number of the handler that it leaves for, or 0."""

    def __init__(self, fill: Callable[..., object]) -> None:
        self.fill, self.can_leave = fill, False

    def __call__(self, inputs: Any, outputs: Any) -> None:
        unwinding = tracer().unwinding
        Stretch().attempt(lambda: calls.call(self.fill, inputs, outputs[:-1]))
        self.can_leave = static(unwinding[LEAVING]) is not False
        if self.can_leave:
            outputs[-1].put((), select(unwinding[LEAVING], unwinding[HANDLER], 0))


@contextmanager
def errors_raised_first(
    fill: Callable[..., object], inputs: Sequence[object], shapes: Sequence[Any], emit: Callable[..., Any]
) -> Iterator[None]:
    """Leave for a handler now if `fill` would. In the body, its errors can no longer happen."""
    builder, reporting = tracer(), _Reporting(fill)
    handlers = [handler for guard in builder.guards for handler in guard.handlers]

    def dry_run() -> Any:
        held = [arrays.map_elements(_without_gradient, arrays.as_array(value)) for value in inputs]
        return emit(reporting, held, [*shapes, ()])[-1]

    if not all(handler.rejects for handler in handlers):
        with objects().tentatively(Block(builder.block)):  # thrown away: most operations raise nothing
            dry_run()
    if reporting.can_leave:
        assert builder.stretch
        number = dry_run()
        builder.stretch.leave_if(number > 0, number)
    rejecting = [handler._replace(rejects=True) for handler in handlers]
    with builder.guarded_by([Guard(rejecting, {}, ())] if rejecting else ()):
        yield


def _without_gradient(element: Any) -> Any:
    return apply("stop_gradient", element) if element.type == FLOAT else element
