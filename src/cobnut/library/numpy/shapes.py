"""Reshaping, joining and splitting."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.registry import overload, substitute, substitute_method
from cobnut.compiler.frontend.values import arrays, broadcasting, indexing
from cobnut.compiler.frontend.values.arrays import Array, Index, Size, as_array, copy, same_size, stand_in
from cobnut.compiler.frontend.values.on_data import is_concrete
from cobnut.compiler.frontend.values.sequences import Rows
from cobnut.compiler.ir.emit import apply, static
from cobnut.compiler.ir.nodes import common_type
from cobnut.library.arguments import (
    function_and_method,
    items_of,
    known,
    new_shape,
    one_axis,
    sizes,
    some_axes,
)
from cobnut.library.numpy.elementwise import astype
from cobnut.library.signatures import Axis, Computed, Numeric, Operand

function_and_method("shape")(lambda a: as_array(a).shape)
function_and_method("ndim")(lambda a: as_array(a).ndim)
function_and_method("size")(
    lambda a, axis=None: static(math.prod(as_array(a).shape[k] for k in some_axes(axis, as_array(a).ndim)))
)
overload("numpy.ndarray.dtype")(lambda a: as_array(a).dtype)
overload("numpy.result_type")(
    lambda *given: np.result_type(*[a if is_concrete(a) else as_array(a).dtype for a in given])
)
overload("numpy.isscalar")(lambda element: isinstance(element, arrays.NUMBERS))
overload("numpy.iterable")(lambda y: not isinstance(y, arrays.NUMBERS))
overload("numpy.iscomplexobj")(lambda x: False)
overload("numpy.broadcast_shapes")(lambda *args: broadcasting.broadcast_shape((), *map(sizes, args)))


def _scalar_or_array(array: Array) -> Computed:
    return array if array.ndim else array.at(())


def _maybe_copied(array: Array) -> Array:
    """For where NumPy may or may not copy: a write to one of the two then bars reading the other."""
    result = copy(array)
    if not array.storage.is_data:
        result.storage.pair_with(array.storage)
    return result


def reshaped(array: Array, shape: arrays.Shape) -> Array:
    problem = "cannot reshape an array of shape " + " into ".join(
        map(arrays.show_shape, (array.shape, shape))
    )
    free = [axis for axis, size in enumerate(shape) if isinstance(size, int) and size < 0]
    if free:
        others = math.prod(size for axis, size in enumerate(shape) if axis != free[0])
        if len(free) > 1 or others == 0:
            raise ValueError(problem)
        shape = (*shape[: free[0]], static(apply("floordiv", array.size, others)), *shape[free[0] + 1 :])
    same_size(static(math.prod(new_shape(shape))), array.size, problem)
    old, new = ([axis for axis, size in enumerate(s) if size != 1] for s in (array.shape, shape))
    if [array.shape[k] for k in old] == [shape[k] for k in new]:  # only axes of length one come and go
        sources = [new[old.index(k)] if k in old else None for k in range(array.ndim)]
        return array.view(shape, lambda i: [0 if k is None else i[k] for k in sources], array.contiguous)
    if not array.contiguous and len(old) > 1:
        array = _maybe_copied(array)
    return array.view(
        shape, lambda i: arrays.unflatten_index(arrays.flatten_index(i, shape), array.shape), array.contiguous
    )


@overload("numpy.reshape")
def _reshape(a: Operand, shape: Operand, order: str = "C") -> Computed:
    if order == "F":
        return transpose(reshaped(as_array(transpose(a)), sizes(shape)[::-1]))
    if order != "C":
        raise CompileError("`order` can only be 'C' or 'F' in compiled code.")
    return _scalar_or_array(reshaped(as_array(a), sizes(shape)))


overload("numpy.ndarray.reshape")(
    lambda a, *shape, order="C": _reshape(a, shape[0] if len(shape) == 1 else shape, order)
)


def ravel(a: Operand, order: str = "C") -> Array:
    return as_array(_reshape(a, as_array(a).size, order))


def with_axis(a: Operand, axis: int | None) -> tuple[Array, int]:
    """An axis of None is the only one of the flattened array."""
    array = ravel(a) if axis is None else as_array(a)
    return array, one_axis(axis or 0, array.ndim)


@function_and_method("ravel")
def _contiguous_ravel(a: Operand, order: str = "C") -> Array:
    flat = ravel(a, order)
    return flat if flat.contiguous else _maybe_copied(flat)


overload("numpy.ndarray.flatten")(lambda a, order="C": copy(ravel(a, order)))
overload("numpy.ndarray.flat")(lambda a: ravel(a))


@overload("numpy.transpose", "numpy.ndarray.T")
def transpose(a: Operand, axes: Axis | list[int] | None = None) -> Computed:
    array = as_array(a)
    order = list(range(array.ndim))[::-1] if axes is None else some_axes(axes, array.ndim)
    if len(order) != array.ndim:
        raise ValueError("the axes do not match the array")
    if order == sorted(order):
        return _scalar_or_array(array)
    shape = [array.shape[k] for k in order]
    return array.view(shape, lambda index: [index[order.index(k)] for k in range(array.ndim)])


overload("numpy.ndarray.transpose")(
    lambda a, *axes: transpose(a, (axes if isinstance(axes[0], int) else axes[0]) if axes else None)
)


@function_and_method("swapaxes")
def swapaxes(a: Operand, axis1: int, axis2: int) -> Computed:
    order = list(range(as_array(a).ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(a, order)


overload("numpy.ndarray.mT", "numpy.matrix_transpose")(lambda a, /: swapaxes(a, -1, -2))


@overload("numpy.moveaxis")
def moveaxis(a: Operand, source: Axis, destination: Axis) -> Computed:
    ndim = as_array(a).ndim
    moves = sorted(zip(some_axes(destination, ndim), some_axes(source, ndim), strict=True))
    order = [k for k in range(ndim) if k not in some_axes(source, ndim)]
    for position, axis in moves:
        order.insert(position, axis)
    return transpose(a, order)


@overload("numpy.expand_dims")
def _expand_dims(a: Operand, axis: int | tuple[int, ...]) -> Array:
    array = as_array(a)
    shape = list(array.shape)
    for position in sorted(some_axes(axis, array.ndim + np.size(axis))):
        shape.insert(position, 1)
    return reshaped(array, tuple(shape))


@function_and_method("squeeze")
def _squeeze(a: Operand, axis: Axis = None) -> Computed:
    array = as_array(a)
    dropped = [k for k in some_axes(axis, array.ndim) if axis is not None or array.shape[k] == 1]
    shape = tuple(size for k, size in enumerate(array.shape) if k not in dropped)
    return _scalar_or_array(reshaped(array, shape))


def at_least(a: Operand, ndim: int) -> Array:
    array = as_array(a)
    if array.ndim >= ndim:
        return array
    widened = reshaped(array, (1,) * (ndim - array.ndim) + array.shape)
    return widened if array.ndim else copy(widened)


def _each_at_least(arys: Sequence[Operand], ndim: int) -> Array | tuple[Array, ...]:
    return at_least(arys[0], ndim) if len(arys) == 1 else tuple(at_least(a, ndim) for a in arys)


overload("numpy.atleast_1d")(lambda *arys: _each_at_least(arys, 1))
overload("numpy.atleast_2d")(lambda *arys: _each_at_least(arys, 2))


@overload("numpy.broadcast_to")
def _broadcast_to(array: Operand, shape: Operand) -> Computed:
    return _scalar_or_array(arrays.read_only(broadcasting.broadcast_to(as_array(array), new_shape(shape))))


@overload("numpy.broadcast_arrays")
def _broadcast_arrays(*args: Operand) -> tuple[Computed, ...]:
    shape = broadcasting.broadcast_shape(*(as_array(a).shape for a in args))
    return tuple(_scalar_or_array(broadcasting.broadcast_to(as_array(a), shape)) for a in args)


def section(array: Array, axis: int, part: "Operand | slice") -> Array:
    return indexing.get_item(array, (*[slice(None)] * axis, part))


@overload("numpy.flip")
def _flip(m: Operand, axis: Axis = None) -> Computed:
    array = as_array(m)
    axes = some_axes(axis, array.ndim)
    steps = [-1 if k in axes else 1 for k in range(array.ndim)]
    return indexing.get_item(array, tuple(slice(None, None, step) for step in steps))


overload("numpy.flipud")(lambda m: _flip(m, 0))
overload("numpy.fliplr")(lambda m: _flip(m, 1))


def _remapped(array: Array, axis: int, length: Size, source: Callable[[Size], Size]) -> Array:
    """A new array whose position i along the axis is the old position `source(i)`."""
    shape = (*array.shape[:axis], length, *array.shape[axis + 1 :])
    return arrays.build(
        shape, lambda index: array.at([*index[:axis], source(index[axis]), *index[axis + 1 :]])
    )


@overload("numpy.roll")
def _roll(a: Operand, shift: Operand, axis: Any = None) -> Array:
    array = as_array(a)
    if axis is None:
        return reshaped(_roll(ravel(array), shift, 0), array.shape)
    if as_array(shift).ndim or np.ndim(known(axis, "axis")):
        shifts = as_array(shift)
        pairs = arrays.fixed_shape(broadcasting.broadcast_shape(shifts.shape, np.shape(axis)))
        each = items_of(broadcasting.broadcast_to(shifts, pairs))
        for by, k in zip(each, np.broadcast_to(axis, pairs), strict=True):
            array = _roll(array, by, k)
        return array
    length = array.shape[axis := one_axis(axis, array.ndim)]
    return _remapped(array, axis, length, lambda i: (i - indexing.as_integer(shift)) % length)


@function_and_method("repeat")
def _repeat(a: Operand, repeats: Size | np.ndarray, axis: int | None = None) -> Computed:
    array, axis = with_axis(a, axis)
    length = array.shape[axis]
    if isinstance(repeats, arrays.NUMBERS):
        return _remapped(array, axis, length * new_shape(repeats)[0], lambda i: i // repeats)
    return section(array, axis, np.repeat(np.arange(known(length, "the length")), known(repeats, "repeats")))


@overload("numpy.tile")
def _tile(A: Operand, reps: Operand) -> Array:
    array = at_least(A, len(new_shape(reps)))
    counts = (1,) * (array.ndim - len(sizes(reps))) + sizes(reps)
    shape = [size * count for size, count in zip(array.shape, counts, strict=True)]
    return arrays.build(
        shape, lambda index: array.at([i % n for i, n in zip(index, array.shape, strict=True)])
    )


@overload("numpy.concatenate")
def concatenate(arrays_: Operand, /, axis: int | None = 0) -> Array:
    if _is_regular(arrays_) and axis == 0:
        rows = as_array(arrays_)
        return copy(reshaped(rows, (rows.shape[0] * rows.shape[1], *rows.shape[2:])))
    parts = [ravel(part) if axis is None else as_array(part) for part in items_of(arrays_)]
    if not parts or any(part.ndim != parts[0].ndim or not part.ndim for part in parts):
        raise ValueError("the arrays to be joined must have the same number of dimensions, and at least one")
    axis, shape = one_axis(axis or 0, parts[0].ndim), list(parts[0].shape)
    problem = "cannot join arrays of shapes " + ", ".join(arrays.show_shape(part.shape) for part in parts)
    for part in parts[1:]:
        shape = [
            a + b if k == axis else same_size(a, b, problem)
            for k, (a, b) in enumerate(zip(shape, part.shape, strict=True))
        ]
    result = arrays.empty(common_type(*(part.type for part in parts)), shape, zeroed=False)
    start: Size = 0
    for part in parts:

        def shifted(index: Index, start: Size = start) -> Index:
            return [*index[:axis], index[axis] + start, *index[axis + 1 :]]

        broadcasting.assign(result.view(part.shape, shifted), part)
        start += part.shape[axis]
    return result


@overload("numpy.stack")
def _stack(arrays: Operand, axis: int = 0) -> Computed:
    stacked = as_array(arrays)
    return copy(as_array(moveaxis(stacked, 0, axis))) if axis or stacked is arrays else stacked


def _is_regular(sequence: Operand) -> bool:
    return isinstance(stand_in(sequence), (Rows, Array))


@overload("numpy.vstack")
def _vstack(tup: Operand) -> Computed:
    if _is_regular(tup) and (rows := as_array(tup)).ndim <= 2:
        return copy(rows if rows.ndim == 2 else _expand_dims(rows, 1))
    return concatenate(tup if _is_regular(tup) else [at_least(part, 2) for part in items_of(tup)])


@overload("numpy.hstack")
def _hstack(tup: Operand) -> Computed:
    if _is_regular(tup) and as_array(tup).ndim <= 2:
        return copy(ravel(tup))
    parts = [at_least(part, 1) for part in items_of(tup)]
    return concatenate(parts, min(parts[0].ndim - 1, 1))


@overload("numpy.column_stack")
def _column_stack(tup: Operand) -> Computed:
    if _is_regular(tup) and as_array(tup).ndim == 2:
        return _stack(tup, 1)
    return concatenate([_as_columns(part) for part in items_of(tup)], 1)


def _as_columns(part: Operand) -> Operand:
    return part if as_array(part).ndim > 1 else transpose(at_least(part, 2))


@substitute("numpy.dstack")
def _dstack(tup: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([a if np.ndim(a) > 2 else np.atleast_2d(a)[..., None] for a in list(tup)], axis=2)


overload("numpy.append")(lambda arr, values, axis=None: concatenate([arr, values], axis))


@substitute_method("numpy.lib._index_tricks_impl.AxisConcatenator", "__getitem__", interpreted=False)
def _r_or_c(joiner: Any, key: Operand) -> Computed:
    parts: Sequence[Operand] = key if isinstance(key, tuple) else (key,)
    parts = [joiner[known(part, "a slice")] if isinstance(part, slice) else part for part in parts]
    if joiner is np.c_:
        return concatenate([_as_columns(part) for part in parts], -1)
    return concatenate([at_least(part, 1) for part in parts])


@overload("numpy.array_split")
def _array_split(ary: Operand, indices_or_sections: int | Sequence[Size], axis: int = 0) -> list[Array]:
    array, cuts = as_array(ary), indices_or_sections
    axis = one_axis(axis, array.ndim)
    if isinstance(cuts, arrays.NUMBERS):
        each, extra = divmod(known(array.shape[axis], "the length"), known(cuts, "the number of sections"))
        cuts = [k * each + min(k, extra) for k in range(1, int(cuts))]
    return [section(array, axis, slice(*ends)) for ends in itertools.pairwise([None, *items_of(cuts), None])]


@overload("numpy.split")
def _split(ary: Operand, indices_or_sections: int | Sequence[Size], axis: int = 0) -> list[Array]:
    parts = _array_split(ary, indices_or_sections, axis)
    if isinstance(indices_or_sections, arrays.NUMBERS) and parts[0].shape != parts[-1].shape:
        raise ValueError("array split does not result in an equal division")
    return parts


@function_and_method("take")
def _take(a: Operand, indices: Operand, axis: int | None = None) -> Computed:
    array, axis = with_axis(a, axis)
    taken = section(array, axis, astype(indices, int, copy=False))
    return copy(taken) if isinstance(taken, Array) and taken.storage is array.storage else taken


@overload("numpy.take_along_axis")
def _take_along_axis(arr: Operand, indices: Operand, axis: int | None = -1) -> Computed:
    array, axis = with_axis(arr, axis)
    grids: list[Operand] = [
        reshaped(as_array(calls.call(np.arange, n)), (n, *[1] * (array.ndim - k - 1)))
        for k, n in enumerate(array.shape)
    ]
    grids[axis] = indices
    return indexing.get_item(array, tuple(grids))


@substitute("numpy.delete")
def _delete(arr: Numeric, obj: int | slice | np.ndarray, axis: int | None = None) -> np.ndarray:
    keep = np.ones(np.size(arr) if axis is None else np.shape(arr)[axis], dtype=bool)
    keep[obj,] = False
    return np.take(arr, np.flatnonzero(keep), axis)


@substitute("numpy.insert")
def _insert(arr: Numeric, obj: int, values: Numeric) -> np.ndarray:
    flat = np.ravel(arr)
    new = np.ravel(values).astype(flat.dtype)
    if np.ndim(obj) == 0:
        if abs(obj) > flat.size:
            raise IndexError(f"index {obj} is out of bounds for an axis of size {flat.size}")
        return np.concatenate([flat[:obj], new, flat[obj:]])
    return np.concatenate([flat, new])[np.insert(np.arange(flat.size), obj, flat.size + np.arange(new.size))]


@substitute("numpy.pad")
def _pad(
    array: Numeric, pad_width: int, mode: str = "constant", *, constant_values: Numeric = 0
) -> np.ndarray:
    flat, positions = np.ravel(array), np.arange(np.size(array)).reshape(np.shape(array))
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return flat[np.pad(positions, pad_width, mode)]  # type: ignore[call-overload]
    if mode != "constant":
        raise CompileError(f"`np.pad` cannot be compiled with mode {mode!r}.")
    fills = np.ravel(constant_values).astype(flat.dtype)
    markers = flat.size + np.arange(fills.size).reshape(np.shape(constant_values))
    return np.concatenate([flat, fills])[np.pad(positions, pad_width, constant_values=markers)]


@overload("numpy.block")
def _block(arrays: Operand) -> Computed:
    def joined(item: Operand) -> tuple[Operand, int]:
        """The array, and how deeply its lists were nested."""
        if not isinstance(stand_in(item), (list, Rows)):
            return item, 0
        parts, depths = zip(*map(joined, items_of(item)), strict=True)
        if len(set(depths)) > 1:
            raise ValueError("the lists given to np.block are not nested equally deep")
        ndim = max(depths[0] + 1, *(as_array(part).ndim for part in parts))
        return concatenate([at_least(part, ndim) for part in parts], -1 - depths[0]), depths[0] + 1

    return calls.call(np.copy, joined(arrays)[0])


function_and_method("nonzero")(lambda a: tuple(indexing.nonzero(as_array(a))))
overload("numpy.flatnonzero")(lambda a: indexing.nonzero(ravel(a))[0])
