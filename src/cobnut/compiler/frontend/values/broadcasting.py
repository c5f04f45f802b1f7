"""NumPy's broadcasting of traced arrays: shapes, functions of elements, and assignment."""

from __future__ import annotations

from collections.abc import Callable

from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import (
    NUMBERS,
    Array,
    Index,
    Shape,
    Size,
    as_array,
    build_or_scalar,
    copy,
    same_size,
    show_shape,
)
from cobnut.compiler.ir.emit import for_each
from cobnut.compiler.ir.nodes import (
    Value,
    as_value,
)


def broadcast_shape(*shapes: Shape) -> Shape:
    result: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size != 1 and size != result[axis]:
                problem = "operands could not be broadcast together with shapes " + " ".join(
                    map(show_shape, shapes)
                )
                result[axis] = same_size(result[axis], size, problem)
    return tuple(result)


def broadcast_to(array: Array, shape: Shape) -> Array:
    problem = (
        f"could not broadcast an array from shape {show_shape(array.shape)} into shape {show_shape(shape)}"
    )
    if any(size != 1 for size in array.shape[: max(array.ndim - len(shape), 0)]):
        raise ValueError(problem)
    for size, wanted in zip(array.shape[::-1], shape[::-1], strict=False):
        if size != 1:
            same_size(size, wanted, problem)
    return array.view(shape, lambda index: broadcast_index(index, array.shape))


def broadcast_index(index: Index, shape: Shape) -> Index:
    return [0 if size == 1 else index[axis] for axis, size in enumerate(shape, len(index) - len(shape))]


def map_elements(function: Callable[..., object], *operands: object) -> Array | Value:
    """Apply a function of scalars across broadcast operands."""
    if all(isinstance(operand, NUMBERS) for operand in operands):
        return as_value(function(*map(as_value, operands)))
    arrays = [as_array(operand) for operand in operands]
    shape = broadcast_shape(*(array.shape for array in arrays))
    tracer().cautions.note_broadcast([array.shape for array in arrays], tracer().location)
    result = build_or_scalar(
        shape, lambda index: function(*(a.at(broadcast_index(index, a.shape)) for a in arrays))
    )
    if isinstance(result, Value):
        return result
    result.may_be_number = all(a.may_be_number or not a.ndim for a in arrays)
    if len(shape) > 1:  # NumPy lays the result out as its operands are, and in C's order if they disagree
        orders = [a.contiguous for a in arrays if sum(size != 1 for size in a.shape) > 1]
        result.contiguous = any(orders) or not orders
    return result


def assign(target: Array, source: object) -> None:
    """target[...] = source, reading all of the source first where the two may overlap."""
    values = as_array(source)
    values = broadcast_to(copy(values) if values.storage is target.storage else values, target.shape)
    for_each(target.shape, lambda index: target.put(index, values.at(index)))
