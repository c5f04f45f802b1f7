"""Values that depend on data and loop indices alone, computed for all iterations at once by NumPy."""

import math
from collections.abc import Hashable

import numpy as np

from cobnut.compiler.ir.analysis import is_in_bounds
from cobnut.compiler.ir.builder import current
from cobnut.compiler.ir.integers import affine
from cobnut.compiler.ir.nodes import DTYPES, Block, Value, constant, data, identity, is_data
from cobnut.compiler.ir.operations import Load
from cobnut.compiler.ir.primitives import Apply

MAX_TABLE = 1 << 27  # elements

Axes = tuple[Value, ...]  # loop indices, outermost first


def trips_of(index: Value) -> int:
    assert index.block is not None
    return max(index.block.trips[index].high, 0)


def grid_size(axes: Axes) -> int:
    return math.prod(map(trips_of, axes))


def join(*all_axes: Axes) -> Axes:
    return tuple(sorted({i for axes in all_axes for i in axes}, key=lambda i: (i.depth, i.serial)))


class DataValues:
    def __init__(self) -> None:
        self._axes: dict[Value, Axes | None] = {}

    def axes(self, value: Value) -> Axes | None:
        """The loop indices that the value varies with, or None if it depends on more than data."""
        if value.given is not None:
            return None if value.is_buffer and not is_data(value) else ()
        if value not in self._axes:
            self._axes[value] = self._find_axes(value)
        return self._axes[value]

    def _find_axes(self, value: Value) -> Axes | None:
        op = value.op
        if op is None:
            trips = value.block.trips.get(value) if value.block else None
            return (value,) if trips is not None and trips.constant is not None else None
        if not isinstance(op, (Load, Apply)):
            return None
        found = []
        for operand in op.operands:
            if (axes := self.axes(operand)) is None:
                return None
            found.append(axes)
        joined = join(*found)
        return joined if 0 < grid_size(joined) <= MAX_TABLE else None

    def frontier(self, block: Block) -> list[Value]:
        """The values of this kind that the rest of the block uses."""
        used = [*block.yields]
        for op in block.walk():
            if op.blocks or not op.results or self.axes(op.results[0]) is None:
                used += [*op.operands, *op.yielded]
        return [value for value in dict.fromkeys(used) if self.axes(value)]

    def evaluate(self, value: Value, axes: Axes) -> np.ndarray:
        """The value at every combination of the indices. The result may be a broadcast view."""
        shape = tuple(map(trips_of, axes))
        known = dict(zip(axes, np.indices(shape, sparse=True), strict=True))
        with np.errstate(all="ignore"):
            return np.broadcast_to(_computed(value, axes, known), shape)

    def signature(self, value: Value, axes: Axes) -> Hashable:
        """Equal for values, also of different loops, whose `evaluate` gives the same."""
        if value in axes:
            return axes.index(value), trips_of(value)
        if value.op is None:
            return identity(value)
        return (value.op.kind, *(self.signature(operand, axes) for operand in value.op.operands))


def _computed(value: Value, axes: Axes, known: dict[Value, np.ndarray]) -> np.ndarray:
    """Not a closure: one that calls itself would keep these large arrays until a search for garbage."""
    if value.given is not None:
        return np.asarray(value.given, DTYPES[value.element])
    if value not in known and (view := _strided_view(value, axes)) is not None:
        known[value] = view
    if value not in known:
        assert value.op is not None
        operands = [_computed(operand, axes, known) for operand in value.op.operands]
        function = value.op.kind.evaluate if isinstance(value.op, Apply) else _guarded_load
        known[value] = np.asarray(function(*operands), DTYPES[value.element])
    return known[value]


def _strided_view(value: Value, axes: Axes) -> np.ndarray | None:
    """A load of data at indices that are affine in the axes, and in bounds, needs no copy."""
    if not isinstance(value.op, Load) or (array := value.op.buffer.array) is None:
        return None
    forms = [affine(i) for i in value.op.index]
    if not is_in_bounds(value.op) or not all(atom in axes for terms, _ in forms for atom in terms):
        return None
    steps = [
        sum(terms.get(axis, 0) * step for (terms, _), step in zip(forms, array.strides, strict=True))
        for axis in axes
    ]
    start = array[tuple(slice(offset, None) for _, offset in forms)] if forms else array
    shape = [trips_of(axis) if step else 1 for axis, step in zip(axes, steps, strict=True)]
    return np.lib.stride_tricks.as_strided(start, shape, steps, writeable=False)


def _guarded_load(array: np.ndarray, *index: np.ndarray) -> object:
    """An index that is out of bounds belongs to an iteration that never reaches the load."""
    if not array.size:
        return 0
    return array[tuple(np.clip(i, 0, size - 1) for i, size in zip(index, array.shape, strict=True))]


def look_up(table: np.ndarray, index: list[Value]) -> Value:
    """Emit a read of a table, along the axes on which it varies."""
    for axis in reversed(range(table.ndim)):
        first = table[(slice(None),) * axis + (slice(1),)]
        if (table == first).all() and (np.signbit(table) == np.signbit(first)).all():
            table, index = first.squeeze(axis), index[:axis] + index[axis + 1 :]
    if table.ndim == 1 and table.dtype.kind == "i" and (np.diff(table) == table[1] - table[0]).all():
        return index[0] * (table[1] - table[0]) + table[0]  # type: ignore[no-any-return]
    return current().load(data(table), index) if index else constant(table[()])


def distinct_rows(columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Of matrices side by side: where each distinct row first stands, and each row's number among them."""
    groups = np.zeros(len(columns[0]), np.int64)
    for column in (column for matrix in columns for column in matrix.T):
        levels, codes = np.unique(
            column.view(np.int64) if column.dtype.kind == "f" else column, return_inverse=True
        )
        _, first, groups = np.unique(groups * len(levels) + codes, return_index=True, return_inverse=True)
        if len(first) == len(groups):
            break
    return first, groups
