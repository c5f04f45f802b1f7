"""Removal of whatever cannot affect a function's results, its arguments' contents or its failures."""

from cobnut.compiler.ir.analysis import reachable, writers
from cobnut.compiler.ir.nodes import Block, Op, Value
from cobnut.compiler.ir.operations import Call, Check, Custom, Foreign, If, Loop, Persistent, Pop, Push


def remove_dead_code(function: Block) -> Block:
    """Changes the function in place."""
    _sweep(function, _mark(function))
    return function


def _mark(function: Block) -> set[Op | Value]:
    roots: list[Op | Value] = [*function.yields, *function.params]
    for op in (ops := list(function.walk())):
        in_custom = isinstance(op, Call) and any(isinstance(b.owner, Custom) for b in op.block.ancestors())
        if isinstance(op, (Foreign, Persistent)):
            roots.append(op.result)
        if isinstance(op, (Check, Push, Pop, Call)) and not in_custom:
            roots.append(op)
    writing = writers(ops)
    return reachable(
        roots,
        lambda item: _needed_by(item) if isinstance(item, Op) else _sources(item) + writing.get(item, []),
    )


def _needed_by(op: Op) -> list[Op | Value]:
    needed: list[Op | Value] = [op.block.owner] if op.block.owner else []
    if isinstance(op, Loop):
        return [*needed, op.operands[0], op.body.yields[0]]
    if isinstance(op, Custom):
        needed += op.body.find(Call)
    if not isinstance(op, If):
        needed += op.yielded
    return [*needed, *op.operands]


def _sources(value: Value) -> list[Op | Value]:
    op = value.definer
    if op is None:
        return []
    if isinstance(op, If):
        return [op, *op.arms(value)]
    if isinstance(op, Loop):
        body, position = op.body, op.position(value)
        return [op, op.operands[position], body.yields[position], body.params[position]]
    return [op]


def _sweep(block: Block, live: set[Op | Value]) -> None:
    block.ops = [op for op in block.ops if op in live]
    for op in block.ops:
        if isinstance(op, Loop):
            body = op.body
            keep = [position == 0 or param in live for position, param in enumerate(body.params)]
            lists = [op.operands, op.results, body.params, body.yields]
        elif isinstance(op, If):
            keep = [result in live for result in op.results]
            lists = [op.results, *(inner.yields for inner in op.blocks)]
        else:
            lists = []
        for values in lists:
            values[:] = [value for value, kept in zip(values, keep, strict=True) if kept]
        for inner in op.blocks:
            _sweep(inner, live)
