"""A tall, narrow temporary is stored by columns, because the loop over its rows is the one to vectorise."""

from cobnut.compiler.ir.analysis import users
from cobnut.compiler.ir.nodes import Block, Op
from cobnut.compiler.ir.operations import Access, Alloc

_NARROW, _TALL = 16, 64


def store_by_columns(function: Block) -> Block:
    """Changes the function in place."""
    uses = users(function)
    for op in function.walk():
        shape: tuple[int, ...] = op.result.type.shape if isinstance(op, Alloc) else ()
        if len(shape) == 2 and None not in shape and shape[0] >= _TALL and shape[1] <= _NARROW:
            accesses = uses[op.result]
            if all(isinstance(use, Access) and _row_is_inner(use) for use in accesses):
                op.result.type = op.result.type._replace(shape=shape[::-1])
                op.operands.reverse()
                for use in accesses:
                    use.operands[1:3] = use.operands[2:0:-1]
    return function


def _row_is_inner(access: Op) -> bool:
    """Whether no loop long enough to be vectorised runs along a row."""
    column = access.operands[2]
    return (
        column.op is not None
        or column.high < 8
        or column.depth < access.operands[1].depth
        or column.constant is not None
    )
