"""Warnings about code that compiles faithfully but seldom means what its author wanted."""

import warnings
from collections.abc import Collection, Iterable

from cobnut.compiler.errors import Location
from cobnut.compiler.ir.analysis import written_by
from cobnut.compiler.ir.nodes import FLOAT, Block, Value

ROUNDING = frozenset({"floor", "ceil", "trunc", "rint", "to_int", "floordiv"})

SQUARE_BROADCAST = "An (n, 1) column and an (n,) vector give an n × n array. Is a .ravel() missing?"
JUMP = (
    "This rounds a value that depends on parameters. If the density jumps there, its gradient cannot "
    "see the jump, and NUTS and the optimisers suffer. Interpolate, or use cn.metropolis."
)


def warn_at(locations: Iterable[Location | None], advice: str) -> None:
    for location in {location and location[:2]: location for location in locations}.values():
        warnings.warn(f"{advice}\n{location.render() if location else ''}", stacklevel=3)


def rounded_parameters(
    function: Block, written_by_user: Collection[Location | None]
) -> list[Location | None]:
    """Those of the user's roundings whose operand depends on a parameter."""
    if not written_by_user:
        return []
    varying: set[Value] = set(function.params)
    ops, before = list(function.walk()), 0
    while before < len(varying):
        before = len(varying)
        for op in ops:
            if op.name == "loop":
                body = op.blocks[0]
                for values in zip(op.operands, body.yields, body.params, op.results, strict=True):
                    varying.update(values[2:] if not varying.isdisjoint(values[:2]) else ())
            elif not varying.isdisjoint([*op.operands, *(v for block in op.blocks for v in block.yields)]):
                varying.update(op.results, written_by(op))
    return [
        op.location
        for op in ops
        if op.name in ROUNDING
        and op.location in written_by_user
        and any(operand in varying and operand.type == FLOAT for operand in op.operands)
    ]
