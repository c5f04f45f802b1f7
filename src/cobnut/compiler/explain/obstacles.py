"""Everything that keeps a function from compiling, and not only the first thing.

The statement behind each error is excused and the function is traced again. In its place come
unknown values with the shapes that one run in plain Python gave to the variables it assigns.
"""

import ast
import linecache
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError, Location
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.calling.effects import run_watched
from cobnut.compiler.frontend.interpreter.scope import RESULT, RETURNING
from cobnut.compiler.frontend.interpreter.statements import Statements
from cobnut.compiler.frontend.state import syntax
from cobnut.compiler.frontend.state.loans import Loans
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import Lessons, PathEnds, Raised
from cobnut.compiler.frontend.state.source import is_installed, is_own
from cobnut.compiler.frontend.state.tracer import Tracer, tracer
from cobnut.compiler.frontend.trace import trace
from cobnut.compiler.frontend.values import arrays
from cobnut.compiler.ir.nodes import FLOAT, KINDS, BufferType, Value
from cobnut.compiler.ir.operations import Unknown
from cobnut.compiler.runtime.nests import mapped

MOST_OBSTACLES = 50


class _Recording:
    """The variables of the user's code on arriving at each line, the first time it came from each other."""

    def __init__(self, run: Callable[[], object]) -> None:
        self.steps: dict[tuple[str, int, int], dict[str, object]] = {}
        self._lines: dict[FrameType, int] = {}
        run_watched(run, self._note)

    def _note(self, frame: FrameType, event: str, returned: object) -> Any:
        filename = frame.f_code.co_filename
        if is_own(filename) or is_installed(filename):
            return None
        step = filename, self._lines.get(frame, 0), frame.f_lineno if event == "line" else 0
        if event in ("line", "return") and step not in self.steps and frame.f_code.co_name[0] != "<":
            self.steps[step] = {**frame.f_locals, RESULT: returned}
        self._lines[frame] = frame.f_lineno
        return self._note

    def after(self, filename: str, node: ast.stmt) -> dict[str, object]:
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        leaving = (
            v for (file, a, b), v in self.steps.items() if file == filename and a in lines and b not in lines
        )
        return next(leaving, {})


def _unknown_like(example: object) -> Any:
    def leaf(value: object) -> object:
        if (
            not isinstance(value, (float, np.generic, np.ndarray))
            or np.asarray(value).dtype.kind not in KINDS
        ):
            return value
        type = KINDS[np.asarray(value).dtype.kind]
        if np.ndim(value):
            return arrays.empty(type, np.shape(value))
        return tracer().emit(Unknown()).add_result(type)

    return objects().own(mapped(example, leaf))


class _Obstacles:
    def __init__(self, recording: _Recording) -> None:
        self.recording = recording
        self.found: dict[Location | None, CompileError] = {}

    def stand_in(self, scope: Statements, node: ast.stmt) -> None:
        body = getattr(node, "body", None)
        if body is None:
            self._try_each_call(scope, node)
        elif isinstance(node, ast.If):
            scope.choose(
                _unknown_like(np.True_), lambda: scope.run(node.body), lambda: scope.run(node.orelse)
            )
            return
        elif isinstance(node, (ast.With, ast.Try)):
            scope.run(node.body)
            return
        variables = self.recording.after(scope.filename, node)
        for name in syntax.assigned(node) & scope.names:
            scope.write(name, _unknown_like(variables.get(name, 0.0)))
        for target in getattr(node, "targets", ()):
            if isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name):
                with suppress(CompileError):
                    scope.bind(
                        target, _unknown_like(getattr(variables.get(target.value.id), target.attr, 0.0))
                    )
        if isinstance(node, ast.Return):
            result = _unknown_like(variables.get(RESULT, 0.0))
            objects().assign(
                scope.variables, RESULT, calls.call(scope.convert, result) if scope.convert else result
            )
            scope.jump(RETURNING)

    def _try_each_call(self, scope: Statements, node: ast.AST) -> None:
        """One statement may hold several obstacles."""
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, (ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.IfExp)):
                self._try_each_call(scope, child)
        if isinstance(node, ast.Call):
            try:
                with suppress(Raised, PathEnds):
                    scope.evaluate(node)
            except CompileError as error:
                error.location = error.location or tracer().location
                self.found.setdefault(error.location, error)


def _statement_at(location: Location | None) -> tuple[str, int, int] | None:
    """The innermost statement of the user's that holds the location."""
    if location is None or is_own(location.filename):
        return None
    try:
        tree = ast.parse("".join(linecache.getlines(location.filename)))
    except SyntaxError:
        return None
    spot = location.line, location.column
    around = [
        (node.lineno, node.col_offset)
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt)
        and (node.lineno, node.col_offset) <= spot <= (node.end_lineno or 0, node.end_col_offset or 0)
    ]
    return (location.filename, *max(around)) if around else None


def obstacles(function: Callable[[np.ndarray], object], x: np.ndarray) -> list[CompileError]:
    """In the order of the source. What plain Python raises at `x` is raised here too."""
    search = _Obstacles(_Recording(lambda: function(x.copy())))

    def body(builder: Tracer) -> None:
        parameters: Value = builder.root.add_param(BufferType(FLOAT, x.shape))
        calls.call(function, arrays.copy(arrays.wrap(parameters)))

    lessons = Lessons(lambda: function(x.copy()), loans=Loans(function))
    while len(search.found) < MOST_OBSTACLES:
        try:
            trace(body, lessons)
            break
        except CompileError as error:
            search.found.setdefault(error.location, error)
            statement = _statement_at(error.location)
            if statement is None or statement in lessons.excused:
                break
            lessons.excused[statement] = search.stand_in
        except Exception:
            if not search.found:
                raise
            break  # an excused statement has left something undone
    return sorted(search.found.values(), key=lambda error: error.location[:3] if error.location else ("",))
