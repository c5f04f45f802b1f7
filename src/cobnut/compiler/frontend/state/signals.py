"""How tracing is steered: by exceptions, and by what earlier attempts have learned."""

import ast
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from cobnut.compiler.errors import CompileError, Location
from cobnut.compiler.frontend.state.loans import Loans
from cobnut.compiler.ir.nodes import Block
from cobnut.compiler.runtime.external import ExampleRun


class NeedsStatic(CompileError):
    """Something is known only at run time that has to be known now. Unrolling a loop may help."""


class NeedsReal(NeedsStatic):
    """A complex number is used where only a real one will do."""


class Unknowable(NeedsStatic):
    """This uses what no compiled evaluation has: an earlier call's writes, the clock, or a log file."""

    found: object = None  # the marker that was read, if one was


class Signal(BaseException):
    """Steers the tracer. It is no error, so `except Exception` lets it through."""


class Retrace(Signal):
    """A loop has read an object that it turns out to write, and must be traced again."""

    def __init__(self, block: Block) -> None:
        self.block = block


class Restart(Signal):
    """Tracing has added to its `Lessons`, and starts again."""


class PathEnds(Signal):
    """The code being traced has raised, so nothing after it runs."""


class Raised(Signal):
    """The traced program itself raises this exception whenever it gets here."""

    def __init__(self, exception: BaseException, location: Location | None) -> None:
        self.exception, self.location = exception, location


class Leaves(Signal):
    """Every path that gets here is on its way to an exception's handler."""


class CallWatcher(Protocol):
    """Stands around each call that is not cobnut's own, and may give it another meaning."""

    def call(
        self,
        filename: str,
        node: ast.Call,
        trace: Callable[[], object],
        function: object,
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> object: ...

    def respelled(self, filename: str, node: ast.Call | ast.Attribute) -> ast.expr:
        """What to evaluate in the place of a method call or an attribute."""

    def learns(self, error: CompileError) -> bool:
        """Whether another attempt may get past this."""

    def warnings(self) -> dict[Location, str]: ...


class Lessons:
    """What earlier attempts at one function found out too late, about places in its source."""

    def __init__(
        self,
        run_plainly: Callable[[], object] | None = None,
        shake: np.ndarray | None = None,
        loans: Loans | None = None,
    ) -> None:
        self.shake = shake  # see `analyses/leeway.py`
        self.in_loops = False  # matrices of any size are factorised by loops, which a tape can follow
        self.has_real_spectra = False  # see `library/complexes/eigenvalues.py`
        self.watcher: CallWatcher | None = None
        self.loans = loans  # None where no write to an object from outside is allowed
        self.example_run = ExampleRun(
            loans.returned()(run_plainly) if loans is not None and run_plainly else run_plainly
        )
        self.excused: dict[tuple[str, int, int], Callable[..., None]] = {}  # statements; see `obstacles.py`
        self.visits: dict[ast.AST, list[dict[str, object]]] = {}  # what such runs showed; see `effects.py`
        self.float_lists: set[Location | None] = set()  # appends to lists that start with integers
        self.promoting_writes: set[Location | None] = set()  # writes to lists that are promoted later
        self.live_views: set[Location | None] = set()  # uses of arrays, where a `Snapshot` will not do
        self.wide_integers: set[Location | None] = set()  # arithmetic that has outgrown 64 bits
        # The classes that reach each clause which asks, and whether each would only reject the point.
        self.caught: dict[ast.ExceptHandler, dict[type[BaseException], bool]] = {}
        # Whether each handler makes the density zero. None if nobody will look into that.
        self.fatal_handlers: dict[Location, bool] | None = None
