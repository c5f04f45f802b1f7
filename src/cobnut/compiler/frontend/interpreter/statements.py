"""Running Python's statements."""

import ast
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NoReturn

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling import attributes, effects, operators, subscripts
from cobnut.compiler.frontend.calling.operators import OPERATORS
from cobnut.compiler.frontend.control import readable
from cobnut.compiler.frontend.interpreter import bookkeeping, generators, iteration
from cobnut.compiler.frontend.interpreter.handlers import Handlers
from cobnut.compiler.frontend.interpreter.patterns import captures_of
from cobnut.compiler.frontend.interpreter.scope import LEAVING_LOOP, RESULT, RETURNING, SKIPPING
from cobnut.compiler.frontend.state import syntax
from cobnut.compiler.frontend.state.objects import UNBOUND, UNUSED, objects
from cobnut.compiler.frontend.state.signals import PathEnds, Raised, Unknowable
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays, borrowing, indexing, text
from cobnut.compiler.frontend.values.complexes import is_complex_array
from cobnut.compiler.frontend.values.labelled import is_labelled
from cobnut.compiler.frontend.values.merging import MaybeNone
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now
from cobnut.compiler.frontend.values.sequences import indexed
from cobnut.compiler.ir.emit import require
from cobnut.compiler.ir.nodes import Failure, Value

_HARMLESS_CONTEXTS = (np.errstate, warnings.catch_warnings)


def _version(owner: object) -> int | None:
    return tracer().version(owner.buffer) if type(owner) is arrays.Array else None


class Statements(Handlers):
    def run(self, statements: Sequence[ast.stmt]) -> None:
        for position, node in enumerate(statements):
            if self.flag(SKIPPING) is not False:
                return self.unless(SKIPPING, lambda: self.run(statements[position:]))  # noqa: B023
            self.point_at(node)
            if stand_in := tracer().lessons.excused.get((self.filename, node.lineno, node.col_offset)):
                stand_in(self, node)
            elif isinstance(node, ast.If):
                if self._branch(node, statements[position + 1 :]):
                    break
            elif handler := getattr(self, "do_" + type(node).__name__, None):
                try:
                    handler(node)
                except Unknowable as cause:
                    if isinstance(node, ast.With):  # it sees to its own
                        raise
                    bookkeeping.skip(self, node, cause)
            else:
                raise self.unsupported(node)
        return None

    def _branch(self, node: ast.If, rest: Sequence[ast.stmt]) -> bool:
        """Where one side always jumps, the rest belongs to the other. Says whether the rest has been run."""
        try:
            condition, sides = self.test(node.test), [node.body, node.orelse]
        except Unknowable as cause:
            bookkeeping.skip(self, node, cause)
            return False
        jumps = [syntax.always_jumps(side) and not isinstance(side[-1], ast.Raise) for side in sides]
        takes_rest = isinstance(condition, Value) and any(jumps)
        if takes_rest:
            sides = [side if jump else [*side, *rest] for side, jump in zip(sides, jumps, strict=True)]
        self.choose(condition, lambda: self.run(sides[0]), lambda: self.run(sides[1]))
        return takes_rest

    def do_Match(self, node: ast.Match) -> None:
        self._try_cases(self.evaluate(node.subject), node.cases, node.subject)

    def _try_cases(self, subject: object, cases: Sequence[ast.match_case], where: ast.expr) -> None:
        for position, case in enumerate(cases):
            if (captures := self.at(where, captures_of, case.pattern, subject, self)) is not None:
                for name, value in captures.items():
                    self.write(name, value)
                rest = partial(self._try_cases, subject, cases[position + 1 :], where)
                self.choose(self.test(case.guard) if case.guard else True, partial(self.run, case.body), rest)
                return

    def do_Pass(self, node: ast.stmt) -> None:
        pass

    def do_Nonlocal(self, node: ast.Nonlocal) -> None:
        for name in sorted(set(node.names) - syntax.counters(self.node)):
            if (owner := self.owner_of(name)) and name in owner.cells:
                borrowing.borrow_cell(owner.cells[name], name)

    def do_Global(self, node: ast.Global) -> None:
        if any(map(self.owner_of, node.names)):
            raise self.unsupported(node)

    def _is_outer_counter(self, name: str) -> bool:
        """Whether the name only counts calls, in a variable that outlives the evaluation."""
        owner = self.owner_of(name)
        return name in syntax.counters(self.node) and (owner is None or owner.node is self.node)

    def do_Expr(self, node: ast.Expr) -> None:
        try:
            self.evaluate(node.value)
        except effects.NotReached as refusal:  # made for its effect, often where the run never gets
            raise Raised(CompileError(refusal.reason, refusal.instead), tracer().location) from None

    def do_Assign(self, node: ast.Assign) -> None:
        only_named = all(isinstance(target, ast.Name) for target in node.targets)
        value = self.evaluate(node.value, may_be_none=only_named)
        for target in node.targets:
            self.bind(target, value)

    def do_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.bind(node.target, self.evaluate(node.value))

    def do_AugAssign(self, node: ast.AugAssign) -> None:
        name, target = OPERATORS[type(node.op)], node.target
        if isinstance(target, ast.Name):
            if self._is_outer_counter(target.id):
                return
            self.point_at(target)
            old = self.read(target.id)
            new = self.at(node, operators.update, name, old, self.evaluate(node.value))
            if isinstance(old, Value) and old in tracer().axisless:
                self._refuse_other_names(old)
                new = arrays.axisless(new) if isinstance(new, Value) else new
            self.write(target.id, new)
            return
        owner = self.evaluate(target.value)
        if isinstance(target, ast.Attribute):
            if syntax.is_tick(node) and attributes.ignore_counter(owner, target.attr):
                return
            get, put, key = attributes.get_attribute, attributes.set_attribute, target.attr
        else:
            get, put, key = subscripts.get_item, subscripts.set_item, self.evaluate(target.slice)  # type: ignore[assignment]
        owner = arrays.stand_in(owner)
        old, version = self.at(target, get, owner, key), _version(owner)
        value = self.evaluate(node.value)
        is_current = version is not None and version == _version(owner)  # the right side may write to it
        owner, old = arrays.stand_in(owner), arrays.stand_in(old)
        if is_current and name in ("add", "sub") and isinstance(old, Value):
            term = value if name == "add" else self.at(node, operators.operate, "neg", value)
            if self.at(node, indexing.add_to_element, owner, key, term):
                return
        new = self.at(node, operators.update, name, old, value)
        is_view = isinstance(old, (arrays.Array, np.ndarray)) and isinstance(
            owner, (arrays.Array, np.ndarray)
        )
        is_done = arrays.storage_of(old) is arrays.storage_of(owner) if is_view else new is old
        is_done |= not is_view and is_complex_array(old) and not is_complex_array(owner)
        is_done |= not is_view and type(new) is arrays.Array and new.storage.ledger is not None
        if (
            not is_done or is_labelled(old) or isinstance(owner, arrays.Complex)
        ):  # a part of a table is a copy
            self.at(target, put, arrays.stand_in(owner), key, new)

    def _refuse_other_names(self, number: Value) -> None:
        """Python changes an array with no axes in place, and here it is a number."""
        held = [value for scope in self.callers() for value in scope.variables.values()]
        held += [item for value in held if isinstance(value, (list, tuple)) for item in value[:256]]
        if sum(value is number for value in held) > 1:
            raise CompileError(
                "This changes an array with no axes in place, and another variable holds it too.",
                "Write `x = x + y`, or make it a number with `float`.",
            )

    def do_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                self.at(
                    target, subscripts.delete_item, self.evaluate(target.value), self.evaluate(target.slice)
                )
            elif isinstance(target, ast.Name):
                self.write(target.id, UNBOUND)
            else:
                raise self.unsupported(node)

    def do_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        namespace = dict(self.namespace)
        code = compile(ast.Module([node], []), self.filename, "exec")
        if not effects.imports_only_libraries(node):
            effects.require_may_run(__import__)
        run_now(exec, code, namespace)
        for name in syntax.assigned(node):
            self.write(name, namespace[name])

    do_ImportFrom = do_Import

    def do_Return(self, node: ast.Return) -> None:
        value = self.returned(node.value) if node.value else None
        objects().assign(self.variables, RESULT, MaybeNone(True, UNUSED) if value is None else value)
        self.jump(RETURNING, node.lineno)

    def do_Break(self, node: ast.Break) -> None:
        self.jump(LEAVING_LOOP)

    def do_Continue(self, node: ast.Continue) -> None:
        self.jump(SKIPPING)

    def do_For(self, node: ast.For | ast.While) -> None:
        finished, variables = self.run_if_all_data(node) if not node.orelse else (False, {})
        if finished:
            for name, value in variables.items():
                self.write(name, value)
            return
        if isinstance(node, ast.While):
            iteration.while_true(self, node, lambda: self.test(node.test), lambda: self.run(node.body))
        else:
            sequence, target = self.at(node.iter, indexed, self.evaluate(node.iter)), node.target
            self.point_at(node)
            iteration.for_each_item(self, node, sequence, lambda item: self._turn(target, item, node.body))
            self.point_at(node.iter)
            sequence.require_same_length()
            if not self.is_own:
                generators.require_undisturbed(sequence)
        iteration.finish_loop(self, (lambda: self.run(node.orelse)) if node.orelse else None)

    do_While = do_For

    def _turn(self, target: ast.expr, item: object, body: Sequence[ast.stmt]) -> None:
        self.bind(target, item)
        self.run(body)

    def do_With(self, node: ast.With) -> None:
        with ExitStack() as stack:
            for item in node.items:
                try:
                    context = self.evaluate(item.context_expr)
                except Unknowable as cause:
                    return bookkeeping.skip(self, node, cause)
                if not isinstance(context, _HARMLESS_CONTEXTS) or item.optional_vars:
                    raise CompileError(
                        "Only `np.errstate` and `warnings.catch_warnings` can stand in a `with`."
                    )
                stack.enter_context(context)
            return self.run(node.body)

    # Exceptions

    def do_Assert(self, node: ast.Assert) -> None:
        def fail() -> None:
            self._raise(node, AssertionError, [self.evaluate(node.msg)] if node.msg else [])

        condition = self.test(node.test)
        self.choose(~condition if isinstance(condition, Value) else not condition, fail, lambda: None)

    def do_Raise(self, node: ast.Raise) -> None:
        if node.exc is None:
            if not self.handling:
                raise CompileError("A bare `raise` must stand in its `except`.", "Name the exception.")
            self._raise_object(node, self.handling[-1])
        call = node.exc if isinstance(node.exc, ast.Call) and not node.exc.keywords else None
        kind = self.evaluate(call.func) if call else None
        if call and isinstance(kind, type):
            self._raise(node, kind, self.items(call.args))
        self._raise_object(node, self.evaluate(node.exc))

    def _raise_object(self, node: ast.stmt, exception: object) -> NoReturn:
        self.point_at(node)
        if isinstance(readable(exception, "this"), text.Caught):
            assert isinstance(exception, text.Caught)
            kind = exception.kind
            message = f"a {kind.__name__} was caught and raised again"
            failure = Failure(None if exception.rejects else kind, message, tracer().location)
            tracer().check(False, failure, raises=kind)
            raise PathEnds
        self._raise(node, exception if isinstance(exception, type) else lambda: exception, [])

    def _raise(self, node: ast.stmt, kind: Any, args: Sequence[Any]) -> NoReturn:
        self.point_at(node)
        if is_concrete(*args):
            exception = run_now(kind, *args)
            raise exception if isinstance(exception, CompileError) else Raised(exception, tracer().location)
        template, values = text.joined(
            [part for arg in args for part in (", ", text.formatted(arg))][1:]
        ).as_message()
        require(False, kind, template, *values)
        raise PathEnds
