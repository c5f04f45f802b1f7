"""The times at which a function of time changes its branch, where those depend on run-time values."""

from collections.abc import Callable
from typing import Any

from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.tracer import tracer
from cobnut.compiler.frontend.values import arrays
from cobnut.compiler.ir.analysis import is_in_bounds, writes
from cobnut.compiler.ir.emit import apply, select
from cobnut.compiler.ir.nodes import FLOAT, Block, BufferType, Value, constant
from cobnut.compiler.ir.primitives import PRIMITIVES
from cobnut.compiler.passes.rewriter import Rewriter

_FIXED, _LINEAR = 0, 1  # degrees in t


def switching_times(function: Callable[..., Any], *states: Any) -> tuple[Value, ...]:
    """Of `function(t, *states)`: the roots of its comparisons that are linear in t and free of the states."""
    builder, block = tracer(), Block(tracer().block)
    t = block.add_param(FLOAT)
    with builder.tentatively(block):
        unknown = [arrays.wrap(block.add_param(BufferType(FLOAT, arrays.as_array(s).shape))) for s in states]
        calls.call(function, t, *map(arrays.copy, unknown))
    degrees, written = {t: _LINEAR}, writes(block)
    roots: dict[Value, None] = {}

    def degree(value: Value) -> int | None:
        return degrees.get(value) if block.defines(value) else None if value in written else _FIXED

    def at(value: Value, time: float, known: dict[Value, Value]) -> Value:
        if value is t or not block.defines(value):
            return constant(time) if value is t else value
        if value not in known and value.op is not None:
            copier = Rewriter()
            copier.mapping = {operand: at(operand, time, known) for operand in value.op.operands}
            known[value] = copier.rewrite(value.op)[0]
        return known[value]

    for op in block.walk():
        found = [degree(operand) for operand in op.operands]
        if None in found or op.blocks or not op.results:
            continue
        total = sum(filter(None, found))
        if op.name in ("lt", "le") and total:
            gaps = [at(op.operands[0], time, {}) - at(op.operands[1], time, {}) for time in (0.0, 1.0)]
            root = gaps[0] / (gaps[0] - gaps[1])
            if root.constant is None:
                roots[select(apply("eq", root, root), root, float("inf"))] = None
        elif (
            op.name in ("add", "sub", "neg")
            or (op.name == "mul" and total < 2)
            or (op.name == "div" and not found[1])
        ):
            degrees[op.result] = min(total, _LINEAR)
        elif not total and (op.name in PRIMITIVES or (op.name == "load" and is_in_bounds(op))):
            degrees[op.result] = _FIXED
    return tuple(roots)
