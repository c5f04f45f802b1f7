"""A tall, narrow temporary is stored by columns, because the loop over its rows is the one to vectorise."""

from cobnut.compiler.ir.analysis import users
from cobnut.compiler.ir.nodes import Block, Value
from cobnut.compiler.ir.operations import Access, Alloc

_NARROW, _TALL = 16, 64


def store_by_columns(function: Block) -> Block:
    """Changes the function in place."""
    uses = users(function)
    for op in function.find(Alloc):
        shape, accesses = () if None in op.result.shape else op.result.static_shape, uses.get(op.result, [])
        is_tall = len(shape) == 2 and shape[0] >= _TALL and shape[1] <= _NARROW
        if is_tall and all(isinstance(use, Access) and _row_is_inner(*use.index) for use in accesses):
            op.result.type = op.result.buffer_type._replace(shape=shape[::-1])
            op.operands.reverse()
            for use in accesses:
                use.operands[1:3] = use.operands[2:0:-1]
    return function


def _row_is_inner(row: Value, column: Value) -> bool:
    """Whether no loop long enough to be vectorised runs along a row."""
    return column.op is not None or column.high < 8 or column.depth < row.depth or column.constant is not None
