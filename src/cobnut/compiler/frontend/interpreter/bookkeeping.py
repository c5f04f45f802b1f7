"""Statements that only keep records: counts, histories, the best value so far, timings and logs.

They use what no compiled evaluation can know. Such a statement is skipped, and all that it would have set
becomes unknowable in turn, so the refusal comes back if the result ever depends on it.
"""

import ast
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend import registry
from cobnut.compiler.frontend.calling import attributes, calls, seeded_draws, subscripts
from cobnut.compiler.frontend.calling.purity import CHANGES_ARRAY, is_pure
from cobnut.compiler.frontend.calling.user_code import is_clock, is_log
from cobnut.compiler.frontend.interpreter.expressions import Expressions
from cobnut.compiler.frontend.state.signals import Raised, Unknowable
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import borrowing
from cobnut.compiler.frontend.values.arrays import NUMBERS
from cobnut.compiler.frontend.values.merging import LeftOver

_READING_METHODS = {
    "copy", "tolist", "item", "format", "join", "sum", "mean", "min", "max", "round", "get", "items",
    "values", "keys", "total_seconds", "strftime", "ravel", "flatten",
}  # fmt: skip
_LOG_METHODS = ("write", "writelines", "flush", "close")


class _DoesMore(Exception):
    """The statement may do more than keep a record."""


def skip(scope: Expressions, node: ast.stmt, cause: Unknowable) -> None:
    """Pass over the statement that met the cause, or raise that."""
    cause.location = cause.location or tracer().location
    if scope.is_own:
        raise cause
    try:
        skipping = _Skipping(scope, cause)
        if not skipping.ran_for_history(node):
            skipping.statements([node])
    except (_DoesMore, CompileError, Raised):
        raise cause from None
    scope.point_at(node)
    tracer().cautions.note_skipped(tracer().location)


class _Skipping:
    def __init__(self, scope: Expressions, cause: Unknowable) -> None:
        self.scope, self.cause = scope, cause

    def ran_for_history(self, node: ast.stmt) -> bool:
        """In `history.append(f(x))` the call may do anything, so it is compiled, and its result dropped."""
        match node:
            case ast.Expr(ast.Call(ast.Attribute(owner, "append"), [item], [])):
                self.only_read(owner)
                if borrowing.keeps_history(self.held_by(owner)):  # so the statement stopped before the item
                    try:
                        self.only_read(item)
                    except _DoesMore:
                        self.scope.evaluate(item)
                    return True
        return False

    def statements(self, nodes: Sequence[ast.stmt]) -> None:
        for node in nodes:
            match node:
                case ast.If(test, body, orelse):
                    self.only_read(test)
                    self.statements([*body, *orelse])
                case ast.With([ast.withitem(ast.Call() as opening, ast.Name() as target)], body):
                    self.assignment([target], opening)
                    self.statements(body)
                case ast.Assign(targets, value):
                    self.assignment(targets, value)
                case ast.AugAssign(target, _, value):
                    self.only_read(value)
                    old = self.held_by(target)
                    if not (isinstance(old, NUMBERS) or (isinstance(old, LeftOver) and old.is_unshared)):
                        raise _DoesMore  # it changes an array in place, which may have other names
                    self.forget(target, is_unshared=True)
                case ast.Expr(ast.Call(function, args, keywords)):
                    self.only_read(*args, *keywords)
                    self.report(function)
                case ast.Pass():
                    pass
                case _:
                    raise _DoesMore

    def assignment(self, targets: Sequence[ast.expr], value: ast.expr) -> None:
        self.only_read(value)
        for target in targets:
            self.forget(target, isinstance(value, (ast.BinOp, ast.Constant)) and len(targets) == 1)

    def forget(self, target: ast.expr, is_unshared: bool) -> None:
        self.only_read(target)
        if isinstance(target, (ast.Tuple, ast.List)):
            for part in target.elts:
                self.forget(part, is_unshared=False)
            return
        if isinstance(target, ast.Subscript) and not isinstance(self.held_by(target.value), (dict, list)):
            raise _DoesMore
        self.scope.bind(target, LeftOver(self.cause, is_unshared))

    def report(self, function: ast.expr) -> None:
        """The call must only add to a history or a log."""
        if isinstance(function, ast.Attribute):
            self.only_read(function.value)
            receiver = self.held_by(function.value)
            if function.attr in ("append", "extend") and borrowing.keeps_history(receiver):
                return
            if function.attr in _LOG_METHODS and (isinstance(receiver, LeftOver) or is_log(receiver)):
                return
        called = self.held_by(function)
        entry = registry.find(getattr(called, "__func__", called))
        if not (entry and entry.effects and entry.name.startswith(("builtins.", "logging.", "warnings."))):
            raise _DoesMore

    def held_by(self, node: ast.expr) -> Any:
        """The object itself, even if it cannot be read."""
        try:
            match node:
                case ast.Name(name):
                    return self.scope.peek(name)
                case ast.Attribute(owner, name):
                    return attributes.get_attribute(self.scope.evaluate(owner), name)
                case ast.Subscript(owner, key):
                    return subscripts.get_item(self.scope.evaluate(owner), self.scope.evaluate(key))
        except Unknowable as cause:
            return cause.found or LeftOver(cause)
        raise _DoesMore

    def only_read(self, *nodes: ast.AST) -> None:
        for node in (inner for outer in nodes for inner in ast.walk(outer)):
            if isinstance(node, (ast.NamedExpr, ast.Yield)) or getattr(node, "arg", None) == "out":
                raise _DoesMore
            if isinstance(node, ast.Name) and self.scope.holds_iterator(node.id):
                raise _DoesMore
            if isinstance(node, ast.Call) and not self.is_reading(node):
                raise _DoesMore

    def is_reading(self, node: ast.Call) -> bool:
        if (function := self.named(node.func)) is None:
            return isinstance(node.func, ast.Attribute) and node.func.attr in _READING_METHODS
        if seeded_draws.generator_of(function):  # later draws would differ
            return False
        if function is open or is_clock(function):
            return True
        writes = getattr(function, "__name__", "") in (*CHANGES_ARRAY, "next", "map", "filter") or (
            isinstance(function, np.ufunc) and len(node.args) > function.nin
        )
        given = [self.named(argument) for argument in node.args]
        return not writes and calls.is_foreign(function) and is_pure(function, given)

    def named(self, node: ast.expr) -> Any:
        """What a name holds, or a dotted name in a module; else None."""
        if isinstance(node, ast.Attribute):
            owner = self.named(node.value)
            return getattr(owner, node.attr, None) if isinstance(owner, (ModuleType, type)) else None
        return self.scope.peek(node.id) if isinstance(node, ast.Name) else None
