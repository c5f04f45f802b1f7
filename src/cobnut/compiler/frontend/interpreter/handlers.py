"""`try`, `except` and `finally`.

An error on data is handled while tracing. One that depends on parameters leaves the body through the
branches of `control.Stretch`, and its handler runs as a branch after the body. A handler that only makes
the density zero needs none of that: there the error rejects the point, also from inside a solver.
"""

import ast
from collections.abc import Sequence
from functools import partial

import numpy as np

from cobnut.compiler.errors import AS_GOOD_AS_INFINITE, CompileError, Location
from cobnut.compiler.frontend.control import Stretch, pass_on_exception
from cobnut.compiler.frontend.interpreter.expressions import Expressions
from cobnut.compiler.frontend.interpreter.scope import JUMPS, RESULT, SKIPPING
from cobnut.compiler.frontend.state import syntax
from cobnut.compiler.frontend.state.guards import HANDLER, LEAVING, Guard, Handler, innermost
from cobnut.compiler.frontend.state.objects import UNUSED, objects
from cobnut.compiler.frontend.state.signals import Leaves, PathEnds, Raised
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.merging import Conflict
from cobnut.compiler.frontend.values.text import Caught
from cobnut.compiler.ir.emit import apply

_UNKNOWN_ERROR = Conflict("an exception, whose details exist only in plain Python")


class Handlers(Expressions):
    def run(self, statements: Sequence[ast.stmt]) -> None:
        raise NotImplementedError

    def do_Try(self, node: ast.Try) -> None:
        if not node.finalbody:
            return self._try(node)
        if any(map(syntax.jumps_out, node.finalbody)):
            raise CompileError(
                "A `return`, `break` or `continue` in `finally` hides every error, and cannot be compiled.",
                "Put it after the `try`.",
            )
        try:
            finishes, _ = Stretch().attempt(lambda: self._try(node), passes_on_raised=True)
        except Raised:
            self._finally(node.finalbody)
            raise
        if not finishes:  # nor does the evaluation, so nothing could see the clause's work
            raise PathEnds
        self._finally(node.finalbody)
        return pass_on_exception()

    def _finally(self, statements: Sequence[ast.stmt]) -> None:
        """Run them on every path, and then go on with the jump or the exception that was under way."""
        calm = [(self.variables, jump, False) for jump in JUMPS] + [(self.variables, RESULT, UNUSED)]
        calm += [(tracer().unwinding, LEAVING, False), (tracer().unwinding, HANDLER, UNUSED)]
        under_way = [(place, key, place[key]) for place, key, _ in calm]
        for place, key, value in calm:
            objects().assign(place, key, value)
        self.run(statements)
        for place, key, value in under_way:
            objects().assign(place, key, value)

    def _try(self, node: ast.Try) -> None:
        if not node.handlers:
            return self.run(node.body)
        builder, handlers = tracer(), dict[Handler, ast.ExceptHandler]()
        first = 1 + sum(len(guard.handlers) for guard in builder.guards)
        for clause in node.handlers:
            rejects = self._rejects(clause)
            asking = clause if not rejects and syntax.asks_what_was_caught(clause) else None
            # A clause that asks has a handler for each class that reaches it, subclasses first.
            seen = builder.lessons.caught.setdefault(clause, {})
            each = [(kind,) for kind in sorted(seen, key=lambda kind: -len(kind.__mro__))]
            kinds = self._kinds(clause)
            for caught in [*(one for one in each if issubclass(one[0], kinds) and one != kinds), kinds]:
                handlers[Handler(caught, first + len(handlers), rejects, asking)] = clause
        outer = builder.unwinding
        if not innermost(builder.guards, lambda handler: not handler.rejects):  # so that no loop carries it
            builder.unwinding = objects().own({LEAVING: False, HANDLER: UNUSED})
        try:
            self.unless(SKIPPING, lambda: self._guarded(node, handlers))  # a handler's trial may return
        finally:
            builder.unwinding = outer
        return None

    def _kinds(self, clause: ast.ExceptHandler) -> tuple[type[BaseException], ...]:
        kinds = self.evaluate(clause.type) if clause.type else BaseException
        return kinds if isinstance(kinds, tuple) else (kinds,)

    def _guarded(self, node: ast.Try, clauses: dict[Handler, ast.ExceptHandler]) -> None:
        builder = tracer()
        needed = syntax.needed_by_handlers(node, self.names) | syntax.captured_names(self.node)
        guard, emitted = Guard(list(clauses), self.variables, needed), len(builder.block.ops)
        try:
            with builder.guarded_by((*builder.guards, guard)):
                finishes, _ = Stretch().attempt(lambda: self.run(node.body), passes_on_raised=True)
        except Raised as raised:
            clause = next((c for h, c in clauses.items() if isinstance(raised.exception, h.kinds)), None)
            if clause is None or isinstance(raised.exception, CompileError):
                raise
            return self._handle(clause, raised.exception)
        if not finishes:
            raise PathEnds
        if len(builder.block.ops) > emitted:
            self._refuse_floating_point_handlers(node, clauses)
        own = [(h, clause) for h, clause in clauses.items() if h.number in guard.targets]

        def carry_on() -> None:
            objects().assign(builder.unwinding, LEAVING, False)
            self.run(node.orelse)

        dispatch = partial(self._dispatch, own, escapes=len(own) < len(guard.targets))
        self.choose(builder.unwinding[LEAVING], dispatch, carry_on)
        return None

    def _dispatch(self, clauses: list[tuple[Handler, ast.ExceptHandler]], escapes: bool) -> None:
        """Run the handler that an exception is on its way to. If it `escapes`, that may be an outer one."""
        builder = tracer()
        objects().assign(builder.unwinding, LEAVING, not clauses)
        if not clauses:
            raise Leaves
        (handler, clause), *others = clauses
        kind, seen = handler.kinds[0], builder.lessons.caught[clause]
        error = Caught(kind, seen[kind]) if handler.kinds == (kind,) and kind in seen else _UNKNOWN_ERROR
        self.choose(
            apply("eq", builder.unwinding[HANDLER], handler.number) if others or escapes else True,
            lambda: self._handle(clause, error),
            lambda: self._dispatch(others, escapes),
        )

    def _handle(self, clause: ast.ExceptHandler, error: object) -> None:
        self.set_flags(False, JUMPS)
        objects().assign(self.variables, RESULT, UNUSED)
        if clause.name:
            self.names.add(clause.name)
            self.write(clause.name, error)
        self.handling.append(error)
        try:
            self.run(clause.body)
        finally:
            self.handling.pop()

    def _refuse_floating_point_handlers(
        self, node: ast.Try, clauses: dict[Handler, ast.ExceptHandler]
    ) -> None:
        """Compiled arithmetic neither warns nor raises, so a handler for that would never run."""
        raises = "raise" in np.geterr().values() or syntax.mentions(node, ("raise", "error"))
        for handler, clause in clauses.items():
            is_named = any(issubclass(kind, (Warning, FloatingPointError)) for kind in handler.kinds)
            if not handler.rejects and (
                is_named or (raises and issubclass(FloatingPointError, handler.kinds))
            ):
                self.point_at(clause)  # type: ignore[arg-type]
                raise CompileError(
                    "A handler for NumPy's floating-point errors or warnings can only `return -np.inf`.",
                    "Test the result with `np.isfinite` instead.",
                )

    def _rejects(self, clause: ast.ExceptHandler) -> bool:
        """Whether the handler makes the whole density zero, and not just one value in it."""
        builder, last = tracer(), clause.body[-1]
        if not self._gives_log_of_zero(clause):
            return False
        if self.convert is not None and isinstance(last, ast.Return):  # this is the density's own result
            return True
        verdicts, place = (
            builder.lessons.fatal_handlers,
            Location(self.filename, last.lineno, last.col_offset),
        )
        if verdicts is None or place in verdicts:
            return bool(verdicts and verdicts[place])

        def trial() -> None:
            # A call stays where it is through every pass, and its result is unknown at each turn of a loop.
            builder.trials.append(place)
            self.choose(builder.call(-len(builder.trials), [], []), lambda: self.run([last]), lambda: None)

        self.unless(SKIPPING, trial)
        return True

    def _gives_log_of_zero(self, clause: ast.ExceptHandler) -> bool:
        *reports, last = clause.body
        if not isinstance(last, (ast.Return, ast.Assign)) or not all(
            isinstance(s, ast.Expr) for s in reports
        ):
            return False
        density = last.value
        if isinstance(density, ast.Tuple) and density.elts:  # the rest are derived values
            density = density.elts[0]
        finished, variables = self.run_if_all_data(density) if density else (False, {})
        return (
            finished
            and isinstance(variables["$value"], float)
            and variables["$value"] <= -AS_GOOD_AS_INFINITE
        )
