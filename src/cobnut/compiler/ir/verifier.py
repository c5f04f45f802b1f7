"""Checks that IR is well formed. Tests turn it on after every pass."""

from collections.abc import Sequence

from cobnut.compiler.ir.nodes import Block, Value


class InvalidIR(AssertionError):
    pass


def verify(function: Block) -> None:
    """Every value is defined before its use, in an enclosing block, and every operation is well typed."""
    _verify(function, set())


def _verify(block: Block, defined: set[Value]) -> None:
    def require_defined(values: Sequence[Value], user: str) -> None:
        for value in values:
            if value.given is None and value not in defined:
                raise InvalidIR(f"{user} uses {value}, which is not defined there")

    defined.update(block.params)
    for op in block.ops:
        require_defined(op.operands, op.kind.name)
        if op.block is not block or not op.kind.is_well_typed(op):
            raise InvalidIR(f"{op.kind.name}{op.operands} is misplaced or badly typed")
        for inner in op.blocks:
            _verify(inner, defined)
        defined.update(op.results)
    require_defined(block.yields, "a yield")
    defined.difference_update(block.params, *(op.results for op in block.ops))
