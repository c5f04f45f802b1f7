"""Removal of whatever cannot affect a function's results, its arguments' contents or its failures."""

from cobnut.compiler.ir.analysis import written_by
from cobnut.compiler.ir.nodes import Block, Op, Value

_ALWAYS_LIVE = ("check", "push", "pop")


def remove_dead_code(function: Block) -> Block:
    """Changes the function in place."""
    _sweep(function, _mark(function))
    return function


def _mark(function: Block) -> set[Op | Value]:
    writers: dict[Value, list[Op]] = {}
    pending: list[Op | Value] = [*function.yields, *function.params]
    for op in function.walk():
        for buffer in written_by(op):
            writers.setdefault(buffer, []).append(op)
        in_custom = op.name == "call" and any(
            b.owner and b.owner.name == "custom" for b in op.block.ancestors()
        )
        if op.name in ("foreign", "persistent"):
            pending.append(op.result)
        if op.name in _ALWAYS_LIVE or (op.name == "call" and not in_custom):
            pending.append(op)
    live: set[Op | Value] = set()
    while pending:
        item = pending.pop()
        if item in live:
            continue
        live.add(item)
        if isinstance(item, Op):
            pending += _needed_by(item)
        else:
            pending += _sources(item) + writers.get(item, [])
    return live


def _needed_by(op: Op) -> list[Op | Value]:
    needed: list[Op | Value] = [op.block.owner] if op.block.owner else []
    if op.name == "loop":
        return [*needed, op.operands[0], op.blocks[0].yields[0]]
    if op.name == "custom":
        needed += [inner for inner in op.blocks[0].walk() if inner.name == "call"]
    if op.name != "if":
        needed += [value for block in op.blocks for value in block.yields]
    return [*needed, *op.operands]


def _sources(value: Value) -> list[Op | Value]:
    op = value.op or (value.block.owner if value.block else None)
    if op is None:
        return []
    if op.name == "if":
        return [op, *(block.yields[op.results.index(value)] for block in op.blocks)]
    if op.name == "loop":
        body = op.blocks[0]
        position = (op.results if value.op else body.params).index(value)
        return [op, op.operands[position], body.yields[position], body.params[position]]
    return [op]


def _sweep(block: Block, live: set[Op | Value]) -> None:
    block.ops = [op for op in block.ops if op in live]
    for op in block.ops:
        if op.name == "loop":
            body = op.blocks[0]
            keep = [position == 0 or param in live for position, param in enumerate(body.params)]
            lists = [op.operands, op.results, body.params, body.yields]
        elif op.name == "if":
            keep = [result in live for result in op.results]
            lists = [op.results, *(inner.yields for inner in op.blocks)]
        else:
            lists = []
        for values in lists:
            values[:] = [value for value, kept in zip(values, keep, strict=True) if kept]
        for inner in op.blocks:
            _sweep(inner, live)
