"""The front end's entrance."""

from collections.abc import Callable

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.interpreter.functions import trace_call
from cobnut.compiler.frontend.state.signals import Lessons, NeedsReal, PathEnds, Raised, Restart
from cobnut.compiler.frontend.state.tracer import Tracer
from cobnut.compiler.frontend.values.borrowing import borrowing
from cobnut.compiler.runtime.locking import compiling


def trace(body: Callable[[Tracer], object], lessons: Lessons | None = None) -> Tracer:
    """Build a function. `body` declares its parameters, makes the calls and sets its results."""
    lessons = lessons or Lessons()
    while True:
        with compiling(), Tracer(lessons, trace_call) as builder:
            try:
                with borrowing(lessons.loans):
                    body(builder)
            except Restart:
                continue
            except PathEnds:
                raise CompileError(
                    "The function raises an exception at every point.", "", builder.location
                ) from None
            except Raised as raised:
                raise _located(raised) from None
            except CompileError as error:
                error.location = error.location or builder.location
                if isinstance(error, NeedsReal) and builder.has_spectrum:
                    lessons.has_real_spectra = True
                    continue
                if lessons.watcher and lessons.watcher.learns(error):
                    continue
                raise
            return builder


def _located(raised: Raised) -> BaseException:
    error = raised.exception
    if raised.location and len(error.args) == 1 and str(error) == error.args[0]:
        error.args = (f"{error}\n{raised.location.render()}",)
    elif raised.location:
        error.add_note(raised.location.render())
    return error
