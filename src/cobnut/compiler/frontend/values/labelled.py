"""A column or a frame that has met a parameter: a traced array, with what its library knows of it."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import NeedsStatic
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays
from cobnut.compiler.frontend.values.arrays import Array, as_array, stand_in
from cobnut.compiler.frontend.values.broadcasting import map_elements
from cobnut.compiler.ir.emit import apply, for_each, require, select, static
from cobnut.compiler.ir.nodes import BOOL, FLOAT, as_value
from cobnut.data.table_kinds import PANDAS, POLARS, is_frame, is_masked_array, library_of

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
MISSING_ITEM = "Compiled code cannot take a missing item out of a column. Drop or fill those first."
_UNLIKE_LABELS = "These have different labels, and compiled code does not align them as pandas would."
_BY_HAND = "Give them one index first, as with `.reindex`; or pair them by position, with `.to_numpy()`."


class Selected(NamedTuple):
    """Labels that are chosen at run time. Selections with equal tokens are the same."""

    among: Any
    positions: Array
    token: Any


class Labelled(Array):
    """`axes` has an index or a `Selected` for each axis; in polars, None and then a frame's names.

    `missing` marks the nulls of polars, and `pd.NA` among booleans and integers. In pandas a missing float
    is NaN. `is_table` is a run-time condition where control flow has merged a column with a plain array.
    """

    expects_gaps = False  # because the data have some; this bears only on speed
    is_nullable = False  # its NaN is `pd.NA`, which a comparison passes on

    def __init__(
        self,
        values: Array,
        library: str,
        axes: Sequence[Any],
        missing: Array | None = None,
        is_table: Any = True,
    ) -> None:
        vars(self).update(vars(values))
        self.values, self.library, self.axes = values, library, tuple(axes)
        self.missing, self.is_table = missing, static(is_table)

    def plain(self) -> Array:
        return self.values

    @property
    def kind(self) -> type:
        return getattr(sys.modules[self.library], "DataFrame" if self.ndim > 1 else "Series")  # type: ignore[no-any-return]

    def holding(self, values: Any, axes: Sequence[Any] | None = None) -> Labelled:
        """Another of its kind."""
        missing = self.missing if axes is None else None
        return Labelled(as_array(values), self.library, axes or self.axes, missing, self.is_table).after(self)

    def after(self, *sources: Labelled) -> Labelled:
        self.expects_gaps |= any(source.expects_gaps for source in sources)
        self.is_nullable |= any(source.is_nullable for source in sources)
        return self

    def gaps(self) -> Any:
        """Which elements its library's reductions skip, or False if none."""
        if self.library == POLARS or self.type != FLOAT:
            return False if self.missing is None else self.missing
        return map_elements(lambda x: apply("ne", x, x) & self.is_table, self.values)


def is_labelled(value: Any) -> bool:
    """Whether it is a column or a frame: traced, of the data, or one of several by a loop's position."""
    return (
        isinstance(value, Labelled)
        or library_of(value) is not None
        or (isinstance(value, arrays.Traced) and library_of(getattr(value, "options", [None])[0]) is not None)
    )


def as_labelled(value: Any) -> Labelled:
    value = stand_in(value)
    if isinstance(value, Labelled):
        return value
    if isinstance(value, arrays.Traced):
        return _of_choice(value)
    if id(value) in objects().scratch and is_frame(value):
        return _with_added_columns(value)
    if library_of(value) == PANDAS:
        table = Labelled(as_array(value), PANDAS, value.axes)
        table.expects_gaps = table.known is not None and bool(np.isnan(table.known).any())
        dtypes = value.dtypes if is_frame(value) else [value.dtype]
        table.is_nullable = any(
            getattr(dtype, "na_value", None) is sys.modules[PANDAS].NA for dtype in dtypes
        )
        return table
    axes = [None, tuple(value.columns)] if is_frame(value) else [None]
    return Labelled(
        as_array(value), POLARS, axes, None if (nulls := _nulls(value)) is None else as_array(nulls)
    )


def _with_added_columns(frame: Any) -> Labelled:
    by_name = {name: frame[name] for name in frame.columns} | objects().scratch[id(frame)]
    if not all(map(is_labelled, by_name.values())):
        raise NeedsStatic("Which columns this frame has is known only at run time.", "Take one column first.")
    columns = [as_labelled(column) for column in by_name.values()]
    if any(column.missing is not None or column.ndim > 1 for column in columns):
        raise NeedsStatic("This frame cannot be used as a whole.", "Take one column first.")
    stacked = arrays.stack([column.values for column in columns])
    values = arrays.build(stacked.shape[::-1], lambda index: stacked.at(index[::-1]))
    axes = frame.index, sys.modules[PANDAS].Index(by_name)
    return Labelled(arrays.read_only(values), PANDAS, axes).after(*columns)


def _nulls(table: Any) -> np.ndarray | None:
    columns = table.get_columns() if is_frame(table) else [table]
    if not any(column.null_count() for column in columns):
        return None
    return np.column_stack([column.is_null().to_numpy() for column in columns]).reshape(table.shape)


def _of_choice(choice: Any) -> Labelled:
    first, values, options = as_labelled(choice.options[0]), as_array(choice), choice.options
    if first.library == POLARS:
        if any(_nulls(option) is not None for option in options):
            raise NeedsStatic("A loop cannot choose among columns with nulls.", "Drop or fill them first.")
        return Labelled(values, POLARS, first.axes)
    if values.ndim > 1 and not all(option.columns.equals(first.axes[1]) for option in options):
        raise NeedsStatic(_UNLIKE_LABELS, _BY_HAND)
    if all(option.index.equals(first.axes[0]) for option in options):
        return Labelled(values, PANDAS, first.axes).after(first)
    lengths = np.array([len(option) for option in options])
    start = as_array(lengths.cumsum() - lengths).at([choice.position])
    among = first.axes[0].append([option.index for option in options[1:]])
    positions = arrays.build(values.shape[:1], lambda index: start + index[0])
    return Labelled(
        values, PANDAS, [Selected(among, positions, (choice.position, *lengths)), *first.axes[1:]]
    ).after(first)


def without_labels(value: Any) -> Any:
    """As `np.asarray` sees it. Anything but a column or a frame stays as it is."""
    if isinstance(value, Labelled) or (isinstance(value, arrays.Traced) and is_labelled(value)):
        return as_array(value)
    if is_frame(value) and id(value) in objects().scratch:
        return _with_added_columns(value).values
    return arrays.numbers_of_table(value) if library_of(value) else value


def are_surely_same(a: Any, b: Any) -> bool:
    if isinstance(a, Selected) and isinstance(b, Selected):
        return a is b or (a.token == b.token and bool(a.among.equals(b.among)))
    if isinstance(a, Selected) or isinstance(b, Selected):
        return False
    return a is b or bool(a.equals(b) if hasattr(a, "equals") and hasattr(b, "equals") else a == b)


def selection(labels: Any) -> Selected:
    if isinstance(labels, Selected):
        return labels
    return Selected(labels, arrays.build([len(labels)], lambda index: index[0]), None)


def require_same_labels(a: Any, b: Any) -> None:
    if a is None or b is None or are_surely_same(a, b):
        return
    if not isinstance(a, Selected) and not isinstance(b, Selected):
        raise CompileError(_UNLIKE_LABELS, _BY_HAND)
    left, right = selection(a), selection(b)
    if not left.among.equals(right.among):
        raise NeedsStatic(_UNLIKE_LABELS, _BY_HAND)

    def require_equal(x: Any, y: Any) -> None:
        require(apply("eq", x, y), CompileError, f"{_UNLIKE_LABELS} {_BY_HAND}")

    with tracer().guarded_by(()):
        require_equal(left.positions.size, right.positions.size)
        for_each(
            left.positions.shape, lambda at: require_equal(left.positions.at(at), right.positions.at(at))
        )


def elementwise(action: Callable[..., Any], *operands: Any) -> Any:
    """`action` on the plain arrays, with the labels that the operands share along their last axes."""
    if any(isinstance(o, (arrays.Wrapper, np.matrix)) or is_masked_array(o) for o in operands):
        raise CompileError(
            "A column or a frame cannot meet a matrix or a masked array.", "Convert that first."
        )
    tables = [as_labelled(operand) for operand in operands if is_labelled(operand)]
    widest = max(tables, key=lambda table: table.ndim)
    for table in tables:
        for own, shared in zip(table.axes[::-1], widest.axes[::-1], strict=False):
            require_same_labels(own, shared)
    result = action(*map(without_labels, operands))
    if getattr(result, "ndim", 0) != widest.ndim:
        return result
    if widest.library == POLARS and widest.ndim > 1 and not is_labelled(operands[0]):
        return result  # NumPy gets there first
    values, is_table = as_array(result), reduce(operator.or_, (as_value(table.is_table) for table in tables))
    holds_nan = widest.library == PANDAS and values.type == FLOAT
    may_make_na = not holds_nan and any(table.is_nullable for table in tables)
    masks = [table.gaps() if may_make_na else table.missing for table in tables]
    masks = [mask for mask in masks if isinstance(mask, Array)]
    missing = reduce(partial(map_elements, operator.or_), masks) if masks else None
    if missing is not None and holds_nan:
        values, missing = as_array(map_elements(select, missing, np.nan, values)), None
    return Labelled(values, widest.library, widest.axes, missing, is_table).after(*tables)


def operated(name: str, action: Callable[..., Any], *operands: Any) -> Any:
    """The operator of that name, of which `action` is the version for plain arrays."""
    if name == "matmul":
        return product(action, *operands)
    tables = [as_labelled(operand) for operand in operands if is_labelled(operand)]
    if name in COMPARISONS and tables[0].library == POLARS:
        action = partial(_with_nan_greatest, action)
    result = elementwise(action, *operands)
    if name in ("and", "or") and getattr(result, "missing", None) is not None and result.type == BOOL:
        for operand in operands:  # one side may settle it, whatever the other would be
            settles = filled(operand, name == "and")
            result.missing = map_elements(
                lambda gap, side: gap & (side if name == "and" else ~side), result.missing, settles
            )
    return result


def _with_nan_greatest(compare: Callable[..., Any], *operands: Any) -> Any:
    """In polars NaN equals itself, and is above all numbers."""

    def ordered(plain: Any, *numbers: Any) -> Any:
        left, right = (apply("ne", x, x) for x in numbers)
        return select(left | right, as_array(compare(left + 0, right + 0)).at(()), plain)

    return map_elements(ordered, compare(*operands), *operands)


def filled(mask: Any, filler: bool) -> Any:
    """A mask as a plain array, with this in the place of what is missing."""
    if is_labelled(mask) and (missing := as_labelled(mask).missing) is not None:
        return map_elements(select, missing, filler, as_array(mask))
    return without_labels(mask)


def product(multiply: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """`left @ right`. pandas pairs the inner labels, and keeps the outer ones."""
    a, b = (as_labelled(operand) if is_labelled(operand) else None for operand in (left, right))
    if a and a.missing is not None:
        raise CompileError("A product cannot skip the nulls of polars.", "Drop or fill them first.")
    if a and b:
        require_same_labels(a.axes[-1], b.axes[0])
    result = multiply(without_labels(left), without_labels(right))
    frame = next((table for table in (a, b) if table and table.library == PANDAS and table.ndim > 1), None)
    if frame is None:
        return result
    outer = [a.axes[0] if a and a.ndim > 1 else None, b.axes[1] if b and b.ndim > 1 else None]
    kept = outer if result.ndim > 1 else [outer[frame is not a]]
    numbered = sys.modules[PANDAS].RangeIndex
    return frame.holding(
        result, [numbered(n) if x is None else x for x, n in zip(kept, result.shape, strict=True)]
    )
