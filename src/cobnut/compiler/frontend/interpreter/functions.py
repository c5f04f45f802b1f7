"""Tracing into functions: live ones, and those that the traced code defines."""

import ast
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.control import readable
from cobnut.compiler.frontend.interpreter import generators
from cobnut.compiler.frontend.interpreter.scope import RESULT, RETURNING, Scope
from cobnut.compiler.frontend.interpreter.statements import Statements
from cobnut.compiler.frontend.state import syntax
from cobnut.compiler.frontend.state.objects import UNUSED, objects
from cobnut.compiler.frontend.state.signals import Raised
from cobnut.compiler.frontend.state.source import FunctionNode, captured_by, syntax_of
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import folded
from cobnut.compiler.frontend.values.merging import MaybeNone
from cobnut.compiler.ir.emit import require

MAX_CALL_DEPTH = 100
_YIELDED, _YIELDED_STATES = "$yielded", "$yielded states"


class Interpreter(Statements):
    def on_Lambda(self, node: FunctionNode) -> Any:
        arguments = node.args
        keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        return Closure(
            node, self, self.items(arguments.defaults), {k.arg: self.evaluate(v) for k, v in keywords if v}
        )

    def on_Yield(self, node: ast.Yield) -> None:
        item = node.value and self.evaluate(node.value)
        self.at(node, calls.append, self.variables[_YIELDED], item)
        self.variables[_YIELDED_STATES].append(generators.State(lambda: [item]))

    def do_FunctionDef(self, node: ast.FunctionDef) -> None:
        function = self.on_Lambda(node)
        for decorator in reversed(node.decorator_list):
            function = self.at(decorator, calls.call, self.evaluate(decorator), function)
        self.write(node.name, function)


class Closure(calls.Traceable):
    """A function with the scope around it. Library code that runs on data may call it too."""

    def __init__(
        self,
        node: FunctionNode,
        outer: Scope,
        defaults: Sequence[object],
        keyword_defaults: dict[str, object],
    ) -> None:
        self.node, self.outer, self.block = node, outer, tracer().block
        self.defaults, self.keyword_defaults = defaults, keyword_defaults
        self.attributes: dict[str, Any] = {}
        self.origin: Any = self  # the live function, if it stands for one
        self.__name__ = getattr(node, "name", "<lambda>")

    def __getattr__(self, name: str) -> Any:
        """One that the traced code has set."""
        if name not in vars(self).get("attributes", ()):
            raise AttributeError(f"'function' object has no attribute {name!r}")
        return self.attributes[name]

    def ingredients(self) -> Sequence[Any] | None:
        free = syntax.exposed(self.node) - syntax.local_names(self.node)
        return [
            *map(self.outer.peek, free),
            *self.defaults,
            *self.keyword_defaults.values(),
            *self.attributes.values(),
        ]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        builder, node = tracer(), self.node
        caller, site = builder.location, builder.site
        if builder.call_depth >= MAX_CALL_DEPTH:
            reason = f"Calls are nested more than {MAX_CALL_DEPTH} deep, as when recursion never ends."
            raise CompileError(reason, "Write it as a loop.")
        given = self._arguments(args, kwargs)
        scope = Interpreter(
            node, {*given, *syntax.local_names(node)}, self.outer.namespace, self.outer.filename, self.outer
        )
        scope.variables.update(given)
        if builder.converting[0] is self.origin:
            scope.convert, builder.converting = builder.converting[1], (None, None)
        builder.call_depth += 1
        try:
            result = scope.returned(node.body) if isinstance(node, ast.Lambda) else self._result(scope, node)
        finally:
            builder.call_depth -= 1
        builder.location, builder.site = caller or builder.location, site
        return folded(result)

    def _result(self, scope: Interpreter, node: ast.FunctionDef) -> Any:
        if any(syntax.contains(statement, (ast.Yield, ast.YieldFrom)) for statement in node.body):
            return self._yielded(scope, node)
        scope.run(node.body)
        result = scope.variables[RESULT]
        if result is UNUSED or (isinstance(result, MaybeNone) and result.value is UNUSED):
            return None
        scope.point_at(node)
        require(scope.flag(RETURNING), TypeError, f"`{node.name}` reached its end without returning a value")
        return readable(result, f"what `{node.name}` returns")

    def _yielded(self, scope: Interpreter, node: ast.FunctionDef) -> Any:
        """A generator is run to its end at once, so it must have one."""
        if any(syntax.contains(statement, (ast.While,)) for statement in node.body):
            scope.point_at(node)
            raise CompileError(
                "A generator with a `while` loop cannot be compiled.", "Build a list and return it."
            )
        items: list[object] = objects().own([])
        scope.variables[_YIELDED] = items
        states = scope.variables[_YIELDED_STATES] = []
        given = [scope.peek(name) for name in scope.names]

        def run() -> Any:
            scope.run(node.body)
            scope.point_at(node)
            generators.require_unchanged_items(states)
            return items

        return generators.eagerly(run, lambda: [self, *given])

    def _arguments(self, args: Sequence[object], kwargs: dict[str, object]) -> dict[str, Any]:
        spec = self.node.args
        positional = [argument.arg for argument in (*spec.posonlyargs, *spec.args)]
        by_name = [argument.arg for argument in (*spec.args, *spec.kwonlyargs)]
        given = dict(zip(positional, args, strict=False))
        extra = {name: value for name, value in kwargs.items() if name not in by_name}
        defaults = dict(zip(positional[::-1], self.defaults[::-1], strict=False)) | self.keyword_defaults
        problems = [
            f"got multiple values for argument {name!r}"
            for name in kwargs
            if name in given and name in by_name
        ]
        given = defaults | given | {name: value for name, value in kwargs.items() if name in by_name}
        problems += [
            f"is missing the argument {name!r}" for name in (*positional, *by_name) if name not in given
        ]
        if spec.vararg:
            given[spec.vararg.arg] = tuple(args[len(positional) :])
        elif len(args) > len(positional):
            problems.append(f"takes {len(positional)} positional arguments but {len(args)} were given")
        if spec.kwarg:
            given[spec.kwarg.arg] = objects().own(extra)
        else:
            problems += [f"got an unexpected keyword argument {name!r}" for name in extra]
        if problems:
            raise Raised(TypeError(f"{self.__name__}() {problems[0]}"), tracer().location)
        return given


def trace_call(function: FunctionType, args: Sequence[object], kwargs: dict[str, object]) -> Any:
    node, code = syntax_of(function), function.__code__
    cells = Scope(node, code.co_freevars, function.__globals__, code.co_filename)
    cells.variables.update(captured_by(function))
    cells.cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    closure = Closure(node, cells, function.__defaults__ or (), function.__kwdefaults__ or {})
    closure.origin = function
    with tracer().decisions.within(function):
        return closure(*args, **kwargs)
