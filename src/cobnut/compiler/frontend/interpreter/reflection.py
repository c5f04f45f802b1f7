"""The built-in functions that look at their caller's variables, which here are the interpreter's."""

import ast
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.interpreter.scope import Scope
from cobnut.compiler.frontend.state.decompiling import formula_of
from cobnut.compiler.frontend.state.objects import UNBOUND, objects
from cobnut.compiler.frontend.state.signals import NeedsStatic
from cobnut.compiler.frontend.values.on_data import run_now

_LOOK_AROUND = (eval, exec, globals, locals, vars, dir)


def looks_around(function: object, args: Sequence[object] = ()) -> bool:
    is_listed = type(function) is type(eval) and function in _LOOK_AROUND
    return is_listed and not (function in (vars, dir) and args)


def reflected(
    scope: Scope,
    node: ast.Call,
    function: Any,
    args: list[Any],
    evaluate: Callable[[Scope, ast.expr], object],
) -> object:
    if function is globals:
        return scope.namespace
    if function in (locals, vars):
        return objects().own(_locals(scope))
    if function is not eval or node.keywords:
        raise CompileError(f"This use of `{function.__name__}` cannot be compiled.", "Write the code out.")
    text, namespace, variables = (*args, None, None)[:3]
    if not isinstance(text, str | CodeType) or not isinstance(variables, dict | None):
        raise NeedsStatic("`eval` needs a text that is known before the run, and variables in dicts.")
    if variables is None:
        variables = _locals(scope) if namespace is None else {}
    tree = run_now(ast.parse, text.strip(), mode="eval").body if isinstance(text, str) else formula_of(text)
    for part in ast.walk(tree):  # errors point at the call
        ast.copy_location(part, node)
    inner = type(scope)(tree, variables, scope.namespace if namespace is None else namespace, scope.filename)
    inner.variables.update(variables)
    return evaluate(inner, tree)


def _locals(scope: Scope) -> dict[str, object]:
    """The function's own variables, and those of the functions around it that it names."""
    free = [
        name.id for name in ast.walk(scope.node) if isinstance(name, ast.Name) and scope.owner_of(name.id)
    ]
    names = dict.fromkeys([*(name for name in scope.variables if name in scope.names), *free])
    return {name: scope.peek(name) for name in names if scope.peek(name) is not UNBOUND}
