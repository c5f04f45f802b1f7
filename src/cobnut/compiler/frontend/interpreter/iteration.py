"""`for` and `while`: a run-time loop where that works, and otherwise a copy of the body for each turn."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

from cobnut.compiler.frontend.control import TracedLoop, fork
from cobnut.compiler.frontend.interpreter.scope import (
    JUMPS,
    LEAVING_LOOP,
    RESULT,
    RETURNING,
    SKIPPING,
    Scope,
    require_steps_left,
)
from cobnut.compiler.frontend.state import syntax
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import NeedsStatic
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import NUMBERS
from cobnut.compiler.frontend.values.sequences import MAX_UNROLLED, Indexed
from cobnut.compiler.ir.emit import select, static
from cobnut.compiler.ir.nodes import FLOAT, Value, as_value

_ALWAYS_UNROLLED = 4
_ENDLESS = 1 << 60


def _run_time_loop(scope: Scope, node: ast.AST, trips: object, turn: Callable[[Value], object]) -> None:
    names = syntax.needed_around_loops(scope.node).get(node, frozenset()) | {LEAVING_LOOP, RETURNING, RESULT}
    floats = scope.float_names.setdefault(node, set())
    numbers = [
        (scope.variables, name, FLOAT if name in floats else as_value(value).element)
        for name in sorted(syntax.assigned(node) & names)
        if isinstance(value := scope.variables.get(name), NUMBERS)
    ]
    loop = TracedLoop(lambda container, key: container is not scope.variables or key in names, numbers)

    def body(index: Value) -> Any:
        scope.set_flags(False, JUMPS)
        return turn(index)

    loop.run(trips, body)
    floats |= loop.floats()


def _or_unrolled(loop: Callable[[], None], unrolled: Callable[[NeedsStatic], None]) -> None:
    builder = tracer()
    promoted = dict(objects().promoted)
    try:
        loop()
    except NeedsStatic as obstacle:
        obstacle.location = obstacle.location or builder.location
        objects().promoted = promoted
        builder.first_unrolled = builder.first_unrolled or obstacle
        unrolled(obstacle)


def _keeps_going(scope: Scope) -> Any:
    return ~as_value(scope.flag(LEAVING_LOOP))


def for_each_item(scope: Scope, node: ast.AST, sequence: Indexed, body: Callable[[Any], None]) -> None:
    def turn(index: Value) -> Any:
        body(sequence.item(index))
        return _keeps_going(scope)

    def unrolled_turn(position: int) -> None:
        scope.set_flags(False, [SKIPPING])
        body(sequence.item(position))

    def unrolled(obstacle: NeedsStatic | None = None) -> None:
        if obstacle and (not isinstance(sequence.length, int) or sequence.length > MAX_UNROLLED):
            raise obstacle
        if sequence.length > MAX_UNROLLED:
            sequence.items()
        for position in range(sequence.length):
            before = tracer().steps
            scope.unless(LEAVING_LOOP, partial(unrolled_turn, position))
            if position == 1:  # the first turn is often unlike the rest
                require_steps_left((tracer().steps - before) * (sequence.length - 2) / 2)

    if isinstance(sequence.length, int) and (sequence.unrolled or sequence.length <= _ALWAYS_UNROLLED):
        unrolled()
    else:
        _or_unrolled(lambda: _run_time_loop(scope, node, sequence.length, turn), unrolled)


def while_true(scope: Scope, node: ast.AST, test: Callable[[], Any], body: Callable[[], None]) -> None:
    first = test()

    def turn(_: Value) -> Any:
        body()
        going = static(_keeps_going(scope))
        return fork(going, test, lambda: False) if isinstance(going, Value) else going and test()

    def unrolled(obstacle: NeedsStatic) -> None:
        condition = first
        for _ in range(MAX_UNROLLED):
            if isinstance(condition, Value):
                break
            if not condition:
                return
            scope.set_flags(False, [SKIPPING])
            condition = turn(condition)
        raise obstacle

    if first is not False:
        _or_unrolled(lambda: _run_time_loop(scope, node, select(first, _ENDLESS, 0), turn), unrolled)


def finish_loop(scope: Scope, otherwise: Callable[[], None] | None) -> None:
    """Run the loop's `else`. From here on only `return` still skips statements."""
    left = scope.flag(LEAVING_LOOP)
    scope.set_flags(scope.flag(RETURNING), JUMPS[:2])
    if otherwise and left is not True:

        def not_left() -> None:
            scope.set_flags(False, JUMPS)
            otherwise()

        fork(left, lambda: None, not_left) if isinstance(left, Value) else not_left()
