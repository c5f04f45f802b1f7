"""Compiling has no effects that plain Python would not have.

Both sides of a branch are traced. So under a condition that depends on parameters, a call on data runs
only if it is known to be pure, or if plain Python makes that very call at the starting point.
"""

import ast
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from types import CodeType, FrameType
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.purity import acts_when_used, is_pure
from cobnut.compiler.frontend.state import syntax
from cobnut.compiler.frontend.state.objects import UNBOUND, objects
from cobnut.compiler.frontend.state.source import is_installed, is_own
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import Traced
from cobnut.compiler.ir.nodes import Value

_MOST_VISITS = 5000  # to one call that are remembered
_UNCOMPARED: tuple[Any, ...] = (None, object.__hash__)  # the hashes of objects that change, or have identity


class NotReached(CompileError):
    def __init__(self, function: Any) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        super().__init__(
            f"`{name}` may have an effect, and whether it runs depends on parameters.",
            "Move it out of the function. If it only computes, pass its result in as data.",
        )


def may_run(function: object, arguments: Iterable[object] = ()) -> bool:
    builder = tracer()
    if not builder.is_conditional or builder.site is None or is_own(builder.site[0].filename):
        return True
    return is_pure(function, arguments) or _is_reached()


def require_may_run(function: object, arguments: Iterable[object] = ()) -> None:
    if not may_run(function, arguments):
        raise NotReached(function)


def require_may_use(value: object) -> None:
    if acts_when_used(value) and not _is_reached():
        raise NotReached(type(value))


def only_silences(function: Any, arguments: Iterable[Any]) -> bool:
    """Whether the call only sets which warnings are shown. Compiled code shows none, so it can be skipped."""
    is_setting = any(
        function is known for known in (warnings.filterwarnings, warnings.simplefilter, np.seterr)
    )
    return is_setting and not any(isinstance(a, str) and a in ("error", "raise", "call") for a in arguments)


def imports_only_libraries(node: ast.Import | ast.ImportFrom) -> bool:
    """Whether the statement runs none of the user's own modules for the first time."""
    if isinstance(node, ast.ImportFrom) and node.level:
        return False
    names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
    specs = [find_spec(name.partition(".")[0]) for name in names if name not in sys.modules]
    origins = [spec.origin or "" for spec in specs if spec and spec.has_location]
    return all(is_installed(origin) or is_own(origin) for origin in origins)


def _is_reached() -> bool:
    """Whether plain Python gets to the code being traced, with the same data in its variables."""
    builder = tracer()
    assert builder.site
    (scope, node), lessons = builder.site, builder.lessons
    names = syntax.exposed(node)
    if node not in lessons.visits:
        visits = lessons.visits[node] = []

        def note(frame: FrameType) -> None:
            visits.append({name: frame.f_locals[name] for name in names if name in frame.f_locals})

        Visits(scope.filename, node, note).during(lessons.example_run.run)
    values = {name: scope.peek(name) for name in names}
    return any(
        all(_may_be_same(values[name], seen) for name, seen in visit.items())
        for visit in lessons.visits[node]
    )


def _may_be_same(value: object, seen: object) -> bool:
    if value is seen or value is UNBOUND or isinstance(value, (Value, Traced)):
        return True
    if isinstance(value, (tuple, list)) and type(seen) is type(value) and objects().birthplace(value):
        return len(value) == len(seen) and all(map(_may_be_same, value, seen))
    is_comparable = type(value).__hash__ not in _UNCOMPARED  # as numbers, text and paths are
    with suppress(Exception):
        if is_comparable:
            return bool(value == seen)
    return objects().birthplace(value) is not None and type(value) is type(seen)  # each run makes its own


@lru_cache(maxsize=64)
def _positions(code: CodeType) -> list[tuple[Any, ...]]:
    return list(code.co_positions())


def run_watched(run: Callable[[], object], hook: Callable[[FrameType, str, object], Any]) -> None:
    """Run plain Python quietly, under a hook for `sys.settrace`."""
    outer = sys.gettrace()
    sys.settrace(hook)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            run()
    finally:
        sys.settrace(outer)


class Visits:
    """Calls `note` each time that plain Python enters a piece of syntax."""

    def __init__(self, filename: str, node: ast.stmt | ast.expr, note: Callable[[FrameType], None]) -> None:
        self.filename, self.note, self.count = filename, note, 0
        self.start, self.end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
        self.inside: set[FrameType] = set()

    def during(self, run: Callable[[], object] | None) -> None:
        if run:
            with suppress(Exception):  # whoever compiles meets any error of the plain function again
                run_watched(run, self._called)

    def _called(self, frame: FrameType, event: str, _: object) -> Any:
        code = frame.f_code
        is_around = code.co_filename == self.filename and any(map(self._holds, _positions(code)))
        return self._stepped if is_around and frame.f_back not in self.inside else None

    def _holds(self, position: tuple[object, ...]) -> bool:
        line, end_line, column, end_column = position
        return column is not None and self.start <= (line, column) < (end_line, end_column) <= self.end

    def _stepped(self, frame: FrameType, event: str, _: object) -> Any:
        """A line may hold its own condition, so those of the syntax are followed an instruction at a time."""
        frame.f_trace_opcodes = self.start[0] <= (frame.f_lineno or 0) <= (self.end[0] or 0)
        if not self._holds(_positions(frame.f_code)[frame.f_lasti // 2]):
            self.inside.discard(frame)
        elif frame not in self.inside and self.count < _MOST_VISITS:
            self.inside.add(frame)
            self.count += 1
            self.note(frame)
        return self._stepped
