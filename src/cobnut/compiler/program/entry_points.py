"""From a traced function `(x) -> result` to the functions that are actually compiled.

Each takes an input buffer and an output buffer. The input is x, followed by a direction where one
is needed; the output is the value, followed by the derivative.
"""

from collections.abc import Callable

from cobnut.compiler.analyses.rejections import with_rejections
from cobnut.compiler.autodiff.transforms import grad, jvp
from cobnut.compiler.errors import AS_GOOD_AS_INFINITE
from cobnut.compiler.frontend.values.arrays import flatten_index
from cobnut.compiler.ir.builder import Builder, current
from cobnut.compiler.ir.emit import for_each, vector_param
from cobnut.compiler.ir.nodes import FLOAT, Block, Value, length_of
from cobnut.compiler.passes.rewriter import Rewriter


def _put(result: Value, out: Value, start: int) -> None:
    builder, shape = current(), result.static_shape

    def put(index: tuple[Value, ...]) -> None:
        element = builder.load(result, index) if result.is_buffer else result
        builder.store(out, [start + flatten_index(index, shape)], element)

    for_each(shape, put)


def _writing_out(function: Block, kept: int = 2) -> Block:
    """Changes the function in place. Of its results, at most the last few are kept."""
    results, function.yields = function.yields[-kept:], []
    with Builder(function):
        out = vector_param(sum(map(length_of, results)), read_only=False)
        for k, result in enumerate(results):
            _put(result, out, sum(map(length_of, results[:k])))
    return function


def _part(buffer: Value, start: int, size: int) -> Value:
    builder = current()
    part = builder.alloc(FLOAT, [size], zeroed=False)
    for_each([size], lambda index: builder.store(part, index, builder.load(buffer, [start + index[0]])))
    return part


def _directional(function: Block, again: bool) -> Block:
    dim, forward = length_of(function.params[0]), jvp(function, [0], again=again, generic=True)
    with Builder() as builder:
        both = vector_param(2 * dim)
        builder.root.yields = Rewriter().inline(forward, [_part(both, 0, dim), _part(both, dim, dim)])
    return builder.root


def _gradient(function: Block) -> Block:
    return _writing_out(grad(function, [0], again=False, generic=True))


def _second_order(function: Block) -> Block:
    """(x, b) -> (the value, g·b, H b, the gradient g). At a tie it takes one side, as a softmax needs."""
    return _writing_out(grad(_directional(function, again=False), [0], again=False, generic=True), 3)


def _third_order(function: Block) -> Block:
    """(x, b, a) -> the gradient of a·H b by x."""
    dim, once = length_of(function.params[0]), jvp(function, [0], again=False, generic=True)
    twice = jvp(once, [0], again=False, generic=True)
    twice.yields = twice.yields[-1:]
    once_more = grad(twice, [0], again=False, generic=True)
    with Builder() as builder:
        inputs = vector_param(3 * dim)
        builder.root.yields = Rewriter().inline(once_more, [_part(inputs, k * dim, dim) for k in range(3)])
    return _writing_out(builder.root, 1)


def _margin(function: Block) -> Block:
    from cobnut.compiler.analyses.margins import margin_of

    return _gradient(margin_of(with_rejections(function, AS_GOOD_AS_INFINITE)))


ENTRY_POINTS: dict[str, Callable[[Block], Block]] = {
    "value": lambda function: _writing_out(Rewriter().run(function)),
    "gradient": _gradient,
    "jvp": lambda function: _writing_out(_directional(function, again=False)),
    # The gradient of the directional derivative, whose first half is the product.
    "hessian_vector": lambda function: _gradient(_directional(function, again=True)),
    "second_order": _second_order,
    "third_order": _third_order,
    # In place of the value, how far inside the function's walls the point is.
    "margin": _margin,
}
