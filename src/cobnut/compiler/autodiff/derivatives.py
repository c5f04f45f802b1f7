"""From a traced function `(x) -> result` to the functions that are actually compiled.

Each takes an input buffer and an output buffer. The input is x, followed by a direction where one
is needed; the output is the value, followed by the derivative.
"""

import math
from collections.abc import Callable

from cobnut.compiler.autodiff.forward import push_forward
from cobnut.compiler.autodiff.reverse import pull_back
from cobnut.compiler.autodiff.snapshots import take_snapshots
from cobnut.compiler.frontend.values import arrays
from cobnut.compiler.ir.builder import Builder, current
from cobnut.compiler.ir.emit import for_each
from cobnut.compiler.ir.nodes import FLOAT, Block, BufferType, Value
from cobnut.compiler.passes.pipeline import optimise, run_pass
from cobnut.compiler.passes.rewriter import Rewriter


def vector_param(size: int, read_only: bool = True) -> Value:
    param = current().root.add_param(BufferType(FLOAT, (size,)))
    param.read_only = read_only
    return param


def _size(value: Value) -> int:
    return math.prod(value.type.shape) if value.is_buffer else 1


def _write(results: list[Value]) -> None:
    builder, start = current(), 0
    out = vector_param(sum(map(_size, results)), read_only=False)
    for result in results:
        shape = result.type.shape if result.is_buffer else ()

        def put(
            index: arrays.Index, result: Value = result, start: int = start, shape: arrays.Shape = shape
        ) -> None:
            element = builder.load(result, index) if result.is_buffer else result
            builder.store(out, [start + arrays.flatten_index(index, shape)], element)

        for_each(shape, put)
        start += _size(result)
    builder.root.yields = []


def _part(buffer: Value, start: int, size: int) -> Value:
    builder = current()
    part = builder.alloc(FLOAT, [size], zeroed=False)
    for_each([size], lambda index: builder.store(part, index, builder.load(buffer, [start + index[0]])))
    return part


def value(function: Block) -> Block:
    with Builder(Rewriter().run(function)) as builder:
        _write(builder.root.yields)
    return builder.root


def gradient(function: Block) -> Block:
    with Builder(run_pass(take_snapshots, optimise(function))) as builder:
        result, inputs = builder.root.yields[-1], builder.root.params
        _write([result, *pull_back(builder.root, result, inputs, generic=inputs)])
    return builder.root


def _directional(function: Block, rejects_kinks: bool = False) -> Block:
    dim = _size(function.params[0])
    with Builder() as builder:
        both = vector_param(2 * dim)
        x, direction = _part(both, 0, dim), _part(both, dim, dim)
        (result,), (tangent,) = push_forward(function, [x], [direction], function.params, rejects_kinks)
        if result.is_buffer and not tangent.is_buffer:
            tangent = builder.alloc(FLOAT, result.type.shape)
        builder.root.yields = [result, tangent]
    return builder.root


def jvp(function: Block) -> Block:
    return value(_directional(function))


def hessian_vector(function: Block) -> Block:
    """Reverse over forward: the gradient of the directional derivative. Its first half is the product."""
    return gradient(_directional(function, rejects_kinks=True))


DERIVED: dict[str, Callable[[Block], Block]] = {
    "value": value,
    "gradient": gradient,
    "jvp": jvp,
    "hessian_vector": hessian_vector,
}
