"""NumPy's indexing. Every index is checked before any element is touched."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.frontend.state.signals import NeedsStatic
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import (
    NUMBERS,
    Array,
    Index,
    Size,
    as_array,
    as_size,
    copy,
    describe,
    empty,
    same_size,
    unflatten_index,
)
from cobnut.compiler.frontend.values.broadcasting import assign, broadcast_index, broadcast_shape
from cobnut.compiler.ir.emit import apply, branch, fold, for_each, require, select, static
from cobnut.compiler.ir.nodes import BOOL, INT, Value, as_value

_ONE_BASED = "Indices count from 0. If these ids count from 1, subtract 1 from them."


def as_integer(value: object, role: str = "an index") -> Size:
    if isinstance(value, (np.ndarray, Array)) and value.ndim == 0:
        value = as_array(value).at(())
    if not isinstance(value, NUMBERS) or as_value(value).type == "float":
        kind = "a float" if isinstance(value, NUMBERS) else describe(value)
        raise IndexError(f"{role} must be an integer, not {kind}")
    return as_size(as_value(value) + 0)


def _check(index: object, size: Size) -> None:
    problem = "index {} is out of bounds for an axis of size {}"
    if isinstance(index, int) and isinstance(size, int) and not -size <= index < size:
        raise IndexError(problem.format(index, size) + (f". {_ONE_BASED}" if index == size else ""))
    index = as_value(index)
    within = (index < size) & (index >= -as_value(size))
    if tracer().handler_of(IndexError):  # nobody will read the message
        require(within, IndexError, problem, index, size)
    elif within.constant is not True:
        branch(~within, lambda: _fail(index, size, problem))


def _fail(index: Value, size: Size, problem: str) -> None:
    require(apply("ne", index, size), IndexError, f"{problem}. {_ONE_BASED}", index, size)
    require(False, IndexError, problem, index, size)


def _wrapped(index: object, size: Size) -> Any:
    index = as_value(index)
    return select(index < 0, index + size, index)


def position(key: object, size: Size) -> Size:
    """A checked index, counted from the start."""
    index = as_integer(key)
    if tracer().trusts_indices and (isinstance(index, Value) or index >= 0):
        return index
    _check(index, size)
    return as_size(_wrapped(index, size))


def slice_range(part: slice, size: Size) -> tuple[Size, int, Size]:
    """The start, step and length of a slice."""
    start, stop, step = (
        None if v is None else as_integer(v, "a slice bound") for v in (part.start, part.stop, part.step)
    )
    if isinstance(step, Value):
        raise NeedsStatic("The step of a slice must not depend on a parameter or a loop variable.")
    if not (isinstance(start, Value) or isinstance(stop, Value) or isinstance(size, Value)):
        steps = range(size)[start:stop:step]
        return steps.start, steps.step, len(steps)
    step = slice(None, None, step).indices(0)[2]
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clipped(bound: object, default: Size) -> Any:
        return (
            default if bound is None else apply("minimum", apply("maximum", _wrapped(bound, size), low), high)
        )

    first, last = clipped(start, low if step > 0 else high), clipped(stop, high if step > 0 else low)
    return static(first), step, range_length(first, last, step)


def range_length(start: Size, stop: Size, step: int) -> Size:
    span = as_value(stop - start if step > 0 else start - stop)
    return as_size(apply("maximum", (span + (abs(step) - 1)) // abs(step), 0))


def nonzero(mask: Array) -> list[Array]:
    """The indices of the true elements, one array for each axis."""
    if mask.known is not None:
        return [as_array(indices) for indices in np.nonzero(mask.known)]
    found = empty(INT, (mask.size, mask.ndim))

    def step(flat: Value, count: Value) -> list[Value]:
        index = unflatten_index(flat, mask.shape)
        for axis, i in enumerate(index):
            found.put((count, axis), i)
        return [count + apply("ne", mask.at(index), 0)]

    count = apply("minimum", apply("maximum", fold(mask.size, step, [0])[0], 0), mask.size)
    return [found.view((count,), lambda index, k=axis: (index[0], k)) for axis in range(mask.ndim)]  # type: ignore[misc]


def _expand(array: Array, key: object) -> list[Any]:
    """One part for each axis and each None, with masks turned into integer arrays."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if part is not None and part is not ... and not isinstance(part, slice):
            part = as_array(np.zeros(0, int) if isinstance(part, list) and not part else part)
            if part.type not in (INT, BOOL):
                raise IndexError(
                    "an index must be an integer, not a float. Convert it with int() or .astype(int)."
                )
            if part.type == BOOL and not part.ndim:
                raise NeedsStatic("A single boolean cannot be an array index here.", "Convert it with int().")
        parts.append(part)
    used = sum(
        part.ndim if isinstance(part, Array) and part.type == BOOL else part not in (None, ...)
        for part in parts
    )
    if used > array.ndim:
        raise IndexError(f"too many indices: the array has {array.ndim} dimensions, and {used} were indexed")
    if parts.count(...) > 1:
        raise IndexError("an index can only have a single ellipsis")
    gap = parts.index(...) if ... in parts else len(parts)
    parts[gap : gap + 1] = [slice(None)] * (array.ndim - used)
    expanded: list[Any] = []
    for part in parts:
        if isinstance(part, Array) and part.type == BOOL:
            axis = sum(done is not None for done in expanded)
            for size, wanted in zip(part.shape, array.shape[axis:], strict=False):
                same_size(size, wanted, "the boolean index does not match the shape of the indexed array")
            expanded += nonzero(part)
        else:
            expanded.append(part)
    return expanded


def _an_index_outside(indices: Array, size: Size) -> Value:
    """Zero if there is none."""

    def step(k: Value, found: Value) -> list[Value]:
        index = as_value(indices.at(unflatten_index(k, indices.shape)))
        return [select((index < size) & (index >= -as_value(size)), found, index)]

    return fold(indices.size, step, [0])[0]


def _checked_indices(indices: Array, size: Size, own: Array) -> Callable[[Index], Any]:
    if not indices.ndim:
        at = position(indices.at(()), size)
        return lambda _: at
    if indices.known is not None and indices.size and isinstance(size, int):
        _check(indices.buffer.high, size)
        _check(indices.buffer.low, size)
    else:
        indices = copy(indices) if indices.storage is own.storage else indices
        if tracer().handler_of(IndexError):  # a handler is reached from outside the loop alone
            _check(_an_index_outside(indices, size), select(indices.size > 0, size, 1))
        else:
            for_each(indices.shape, lambda index: _check(indices.at(index), size))
    return lambda index: _wrapped(indices.at(broadcast_index(index, indices.shape)), size)


def region(array: Array, key: object) -> tuple[Array, bool]:
    """The selected elements as a view, and whether NumPy would make a copy of them instead."""
    parts = _expand(array, key)
    listed = [k for k, part in enumerate(parts) if isinstance(part, Array)]
    gathered = broadcast_shape((), *(parts[k].shape for k in listed))
    # The gathered axes replace adjacent index arrays, and otherwise come first.
    adjacent = bool(listed) and listed[-1] - listed[0] == len(listed) - 1
    start = listed[0] if adjacent else 0
    shape: list[Size] = []
    readers: list[Callable[[Index], Any]] = []
    for part in parts:
        if part is None:
            shape.append(1)
            continue
        size = array.shape[len(readers)]
        if isinstance(part, Array):
            read = _checked_indices(part, size, array)
            readers.append(lambda index, read=read: read(index[start : start + len(gathered)]))  # type: ignore[misc]
        else:
            first, step, length = slice_range(part, size)
            axis = len(shape) + (len(gathered) if len(shape) >= start else 0)
            readers.append(lambda index, a=first, b=step, k=axis: a + b * index[k])  # type: ignore[misc]
            shape.append(length)
    shape[start:start] = gathered
    contiguous = (
        array.contiguous and not gathered and _keeps_order([part for part in parts if part is not None])
    )
    return array.view(shape, lambda index: [read(index) for read in readers], contiguous), bool(gathered)


def _keeps_order(parts: list[Any]) -> bool:
    """Whether the parts are integers, then one plain range, then whole axes."""
    rest = parts[next((k for k, part in enumerate(parts) if isinstance(part, slice)), len(parts)) :]
    return not rest or (rest[0].step in (None, 1) and all(part == slice(None) for part in rest[1:]))


def _is_element(array: Array, key: object) -> bool:
    parts = key if isinstance(key, tuple) else (key,)
    return len(parts) == array.ndim and all(isinstance(p, NUMBERS) and as_value(p).type == INT for p in parts)


def _element(array: Array, key: object) -> Index:
    return [
        position(i, size)
        for i, size in zip(key if isinstance(key, tuple) else (key,), array.shape, strict=True)
    ]


def get_item(array: Array, key: object) -> Any:
    if _is_element(array, key):
        return array.at(_element(array, key))
    selected, copied = region(array, key)
    return selected.at(()) if not selected.ndim else copy(selected) if copied else selected


def set_item(array: Array, key: object, value: object) -> None:
    if (
        isinstance(key, Array)
        and key.type == BOOL
        and key.shape == array.shape
        and isinstance(value, NUMBERS)
    ):
        mask = copy(key) if key.storage is array.storage else key
        for_each(array.shape, lambda index: branch(mask.at(index), lambda: array.put(index, value)))
    else:
        assign(region(array, key)[0], value)


def add_to_element(array: Array, key: object, value: object) -> bool:
    """Do `array[key] += value` if that is one addition to one element, and say whether it was."""
    if not _is_element(array, key) or not isinstance(value, NUMBERS) or array.type != "float":
        return False
    array.add(_element(array, key), value)
    return True
