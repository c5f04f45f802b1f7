"""Checks that IR is well formed. Tests turn it on after every pass."""

from collections.abc import Callable, Sequence

from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, Block, Op, Value, either_type
from cobnut.compiler.ir.primitives import COMPARE, CONVERT, PRIMITIVES, REAL, SELECT


class InvalidIR(AssertionError):
    pass


def _types(values: Sequence[Value]) -> list[object]:
    return [value.type for value in values]


def _addresses(buffer: Value, index: Sequence[Value]) -> bool:
    return buffer.is_buffer and _types(index) == [INT] * len(buffer.type.shape)


def _write(op: Op) -> bool:
    buffer, *index, value = op.operands
    return _addresses(buffer, index) and value.type == buffer.element and not buffer.read_only


def _loop(op: Op) -> bool:
    body, types = op.blocks[0], _types(op.operands)
    same = types == _types(body.params) == _types(op.results)
    return same and types[0] == INT and _types(body.yields) == [BOOL, *types[1:]]


def _if(op: Op) -> bool:
    sides = [_types(block.yields) for block in op.blocks]
    joined = [[*map(either_type, *order)] for order in (sides, sides[::-1])]
    return op.operands[0].type == BOOL and joined[0] == joined[1] == _types(op.results)


def _primitive(op: Op) -> bool:
    typing = PRIMITIVES[op.name].typing
    types = set(_types(op.operands[typing == SELECT :]))
    if typing in (CONVERT, COMPARE):
        return len(types) == 1
    return types == {op.result.type} and (typing != REAL or types == {FLOAT})


_WELL_TYPED: dict[str, Callable[[Op], bool]] = {
    "alloc": lambda op: _addresses(op.result, op.operands),
    "build": lambda op: (
        _addresses(op.result, op.operands) and _types(op.blocks[0].yields) == [op.result.element]
    ),
    "load": lambda op: (
        _addresses(op.operands[0], op.operands[1:]) and op.result.type == op.operands[0].element
    ),
    "store": _write,
    "add_at": _write,
    "grow": lambda op: op.operands[0].type.growable,
    "loop": _loop,
    "if": _if,
    "check": lambda op: op.operands[0].type == BOOL,
    **dict.fromkeys(("size", "address"), lambda op: op.operands[0].is_buffer),
    **dict.fromkeys(
        ("symbol", "call", "push", "pop", "custom", "callback", "foreign", "persistent"), lambda op: True
    ),
}


def verify(function: Block) -> None:
    """Every value is defined before its use, in an enclosing block, and every operation is well typed."""
    _verify(function, set())


def _verify(block: Block, defined: set[Value]) -> None:
    def require_defined(values: Sequence[Value], user: str) -> None:
        for value in values:
            if value.constant is None and value not in defined:
                raise InvalidIR(f"{user} uses {value}, which is not defined there")

    defined.update(block.params)
    for op in block.ops:
        require_defined(op.operands, op.name)
        if op.block is not block or not _WELL_TYPED.get(op.name, _primitive)(op):
            raise InvalidIR(f"{op.name}{op.operands} is misplaced or badly typed")
        for inner in op.blocks:
            _verify(inner, defined)
        defined.update(op.results)
    require_defined(block.yields, "a yield")
    defined.difference_update(block.params, *(op.results for op in block.ops))
