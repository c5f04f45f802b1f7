"""How values that differ between paths are carried through run-time control flow.

A form is what the values have in common. It takes any of them apart into scalars, copying arrays
into buffers of its own, and puts a value together again from such scalars.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.state.objects import UNBOUND, UNUSED, Storage, objects
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays, broadcasting, complexes
from cobnut.compiler.frontend.values.arrays import NUMBERS, Array, Complex, Traced, describe, stand_in
from cobnut.compiler.frontend.values.labelled import (
    Labelled,
    Selected,
    are_surely_same,
    as_labelled,
    is_labelled,
    without_labels,
)
from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.compiler.ir.nodes import BOOL, FLOAT, KINDS, Value, as_value, common_type, constant
from cobnut.data.table_kinds import library_of


class Conflict(Traced):
    """Stands for values with nothing in common. Only reading it is an error."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class LeftOver(Conflict):
    """What an earlier call wrote, or a skipped statement would have; see `interpreter/bookkeeping.py`."""

    def __init__(self, cause: CompileError | None = None, is_unshared: bool = False) -> None:
        super().__init__("what an earlier call wrote")
        self.cause = cause  # to report in place of a read
        self.is_unshared = is_unshared  # `+=` on it changes nothing that has another name


SPENT = Conflict("an iterator that has been used")


def left_over(original: object, cause: CompileError | None = None) -> LeftOver:
    """For a place outside the function that held this."""
    return LeftOver(cause, isinstance(original, NUMBERS))


class MaybeBound(Traced):
    def __init__(self, is_bound: Any, value: Any) -> None:
        self.is_bound, self.value = is_bound, value


class MaybeNone(Traced):
    """The result of a function that returns None on some paths."""

    def __init__(self, is_none: Any, value: Any) -> None:
        self.is_none, self.value = is_none, value


class Form:
    """The base form: one and the same object on every path."""

    def __init__(self, value: Any = None) -> None:
        self.value = value

    def key(self) -> Any:
        return Conflict if isinstance(self.value, Conflict) else Form

    @property
    def holds_complex(self) -> bool:
        return False

    def leaves(self) -> list[Leaf]:
        return []

    def split(self, value: Any) -> list[Any]:
        """One part for each leaf."""
        return []

    def join(self, parts: Iterator[Any]) -> Any:
        return self.value


class Leaf(Form):
    """A number if it has no shape, and otherwise an array."""

    def __init__(self, type: str, shape: arrays.Shape | None = None) -> None:
        self.type, self.shape = type, shape
        self.stands_for_list = self.may_be_number = False

    def key(self) -> Any:
        return self.type, self.shape

    def leaves(self) -> list[Leaf]:
        return [self]

    def split(self, value: Any) -> list[Any]:
        return [stand_in(value)]

    def join(self, parts: Iterator[Any]) -> Any:
        part = next(parts)
        if self.may_be_number:
            part.may_be_number = True
        return arrays.as_list(part) if self.stands_for_list else part

    def scalar(self, part: Any) -> Value:
        if part is UNUSED:
            return constant(math.nan if self.type == FLOAT else 0, self.type)
        return tracer().widen(arrays.as_array(part).at(()), self.type)


class _Tree(Form):
    def __init__(self, rebuild: Callable[[list[Any]], Any], children: list[Form], take_apart: Any) -> None:
        self.rebuild, self.children, self.take_apart = rebuild, children, take_apart

    def key(self) -> Any:
        return tuple(child.key() for child in self.children)

    @property
    def holds_complex(self) -> bool:
        return self.rebuild is _complex or any(child.holds_complex for child in self.children)

    def leaves(self) -> list[Leaf]:
        return [leaf for child in self.children for leaf in child.leaves()]

    def split(self, value: Any) -> list[Any]:
        items = [UNUSED] * len(self.children) if value is UNUSED else self.take_apart(value)
        return [part for child, item in zip(self.children, items, strict=True) for part in child.split(item)]

    def join(self, parts: Iterator[Any]) -> Any:
        items = [child.join(parts) for child in self.children]
        if conflict := next((item for item in items if isinstance(item, Conflict)), None):
            return conflict
        made = self.rebuild(items)
        if self.rebuild not in (_maybe_bound, _maybe_none, _complex):
            objects().merged.add(id(objects().own(made)))
        return made


def structure(value: Any) -> tuple[Any, list[Any], Callable[[list[Any]], Any]] | None:
    """For a container: what identifies its layout, its items, and how to make one like it."""
    if library_of(value):
        return None
    kind: Any = list if isinstance(value, NumberList) else type(value)
    if isinstance(value, (tuple, list)):
        return (kind, len(value)), list(value), getattr(kind, "_make", kind)
    if isinstance(value, dict):
        return (kind, *value), list(value.values()), lambda items: kind(zip(value, items, strict=True))
    made_here = id(value) in objects().births and not isinstance(value, Traced) and not callable(value)
    if (made_here or isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(kind)) and hasattr(
        value, "__dict__"
    ):

        def rebuild(items: list[Any]) -> Any:
            made = kind.__new__(kind)
            vars(made).update(zip(vars(value), items, strict=True))
            return made

        return (kind, *vars(value)), list(vars(value).values()), rebuild
    return None


def is_visible(value: Any, depth: int = 6) -> bool:
    """Whether everything traced in the value is defined in the blocks that are open."""
    value = (
        stand_in(value) if not isinstance(value, np.ndarray) or not arrays.storage_of(value).stale else None
    )
    if isinstance(value, Array):
        return tracer().is_open(value.buffer.block if value.is_whole else value.block)
    if isinstance(value, Complex):
        return is_visible(value.real) and is_visible(value.imag)
    if isinstance(value, MaybeNone):
        return is_visible(value.is_none) and is_visible(value.value)
    if isinstance(value, (Value, Traced)):
        return tracer().is_open(getattr(value, "block", None))
    parts = (
        structure(value) if depth and (isinstance(value, tuple) or id(value) in objects().births) else None
    )
    return parts is None or all(is_visible(item, depth - 1) for item in parts[1])


def are_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, (int, float, str)) and a == b)


def _is_numeric(value: Any) -> bool:
    return isinstance(value, (*NUMBERS, Array)) or (
        isinstance(value, np.ndarray) and value.dtype.kind in KINDS
    )


def _bound_parts(value: Any) -> list[Any]:
    if isinstance(value, MaybeBound):
        return [value.is_bound, value.value]
    return [False, UNUSED] if value is UNBOUND else [True, value]


def _maybe_bound(items: list[Any]) -> Any:
    known = as_value(items[0]).constant
    return MaybeBound(*items) if known is None else items[1] if known else UNBOUND


def _none_parts(value: Any) -> list[Any]:
    return [value.is_none, value.value] if isinstance(value, MaybeNone) else [False, value]


def _maybe_none(items: list[Any]) -> Any:
    return items[1] if as_value(items[0]).constant is False else MaybeNone(*items)


def _complex(items: list[Any]) -> Complex:
    return Complex(*items)


def _complex_parts(value: Any) -> list[Any]:
    return list(complexes.parts(value)) if complexes.is_complex(value) else [value, 0.0]


def _complex_of(values: Sequence[Any]) -> Form:
    """A value that is real on some paths is complex on all."""
    leaf = _leaf_of([_complex_parts(value)[0] for value in values])
    if not isinstance(leaf, Leaf):
        return leaf
    planes: list[Form] = [Leaf(FLOAT, leaf.shape), Leaf(FLOAT, leaf.shape)]
    return _conflict(values) if leaf.may_be_number else _Tree(_complex, planes, _complex_parts)


def form_of(values: Sequence[Any], varying: bool = False) -> Form:
    """With `varying`, numbers and arrays become leaves even if they are equal."""
    values = [value for value in values if value is not UNUSED]
    if not values:
        return Form(UNUSED)
    first = values[0]
    if not varying and all(are_same(first, value) for value in values) and is_visible(first):
        return Form(first)
    if conflict := next((value for value in values if isinstance(value, Conflict)), None):
        return Form(conflict)
    if any(value is UNBOUND or isinstance(value, MaybeBound) for value in values):
        return _Tree(
            _maybe_bound, [Leaf(BOOL), form_of([_bound_parts(value)[1] for value in values])], _bound_parts
        )
    if any(isinstance(value, MaybeNone) for value in values):
        rest = form_of([_none_parts(value)[1] for value in values], varying)
        return _Tree(_maybe_none, [Leaf(BOOL), rest], _none_parts)
    if any(isinstance(value, Labelled) or library_of(value) for value in values):
        return _table_of([stand_in(value) for value in values])
    if any(isinstance(value, np.matrix) for value in values) and (form := _matrix_of(values)):
        return form
    if all(map(_is_numeric, values)):
        return _leaf_of(values)
    if all(_is_numeric(v) or (complexes.is_number_or_array(v) and complexes.is_complex(v)) for v in values):
        return _complex_of(values)
    parts = [structure(stand_in(value)) for value in values]
    if parts[0] is not None and all(part is not None and part[0] == parts[0][0] for part in parts):
        children = [
            form_of(items, varying) for items in zip(*(part[1] for part in parts if part), strict=True)
        ]
        return _Tree(parts[0][2], children, lambda value: (structure(value) or ((), []))[1])
    if all(are_same(first, value) for value in values) and is_visible(first):
        return Form(first)
    return _conflict(values)


def _matrix_of(values: Sequence[Any]) -> Form | None:
    """A matrix of the data on some paths, and one that holds parameters on others."""
    traced = [value for value in values if not isinstance(value, np.matrix)]
    are_matrices = all(getattr(type(value), "imitates", None) is np.matrix for value in traced)
    if not (traced and are_matrices and (parts := structure(traced[0]))):
        return None
    return _Tree(parts[2], [_leaf_of([stand_in(value.A) for value in values])], lambda value: [value.A])


def _conflict(values: Sequence[Any]) -> Form:
    kinds = list(dict.fromkeys(map(describe, values)))
    return Form(
        Conflict(" or ".join(kinds) if len(kinds) > 1 else f"{kinds[0]} that differs from path to path")
    )


def _leaf_of(values: Sequence[Any]) -> Form:
    types = [KINDS[v.dtype.kind] if hasattr(v, "dtype") else as_value(v).element for v in values]
    shapes = [getattr(value, "shape", ()) for value in values]
    if all(size == 1 for shape in shapes for size in shape):  # a number passes for an array that holds one
        shapes = [max(shapes, key=len)]
    if len(set(map(len, shapes))) > 1:
        return _conflict(values)
    shape = []
    for sizes in zip(*shapes, strict=True):
        # Sizes known only at run time are checked when the array is copied.
        known = [size for size in sizes if isinstance(size, int) or tracer().is_open(size.block)]
        fixed = {size for size in sizes if isinstance(size, int)}
        if len(known) < len(sizes) or len(fixed) > 1:
            return _conflict(values)
        shape.append(known[0])
    leaf = Leaf(common_type(*types), tuple(shape) or None)
    leaf.stands_for_list = any(getattr(value, "stands_for_list", False) for value in values)
    leaf.may_be_number = bool(shape) and any(
        not getattr(value, "ndim", 0) or getattr(value, "may_be_number", False) for value in values
    )
    return leaf


def _table_of(values: Sequence[Any]) -> Form:
    """Columns or frames with one set of labels. A plain vector may stand among columns."""
    if not all(_is_numeric(without_labels(value)) for value in values):
        return _conflict(values)
    first, *others = tables = [as_labelled(value) for value in values if is_labelled(value)]
    leaf = _leaf_of([without_labels(value) for value in values])
    is_mixed = len(tables) < len(values) or any(table.is_table is not True for table in tables)
    are_alike = all(
        table.library == first.library and all(map(are_surely_same, table.axes, first.axes))
        for table in others
    )
    are_known = all(is_visible(labels.positions) for labels in first.axes if isinstance(labels, Selected))
    if not (isinstance(leaf, Leaf) and are_alike and are_known) or (is_mixed and first.ndim > 1):
        return _conflict(values)
    has_nulls = any(table.missing is not None for table in tables)

    def take_apart(value: Any) -> list[Any]:
        table = as_labelled(value) if is_labelled(value) else None
        return [without_labels(value), table.is_table if table else False, (table and table.missing) or False]

    children = [leaf, Leaf(BOOL) if is_mixed else Form(True), Leaf(BOOL, leaf.shape) if has_nulls else Form()]
    return _Tree(
        lambda parts: Labelled(parts[0], first.library, first.axes, parts[2], parts[1]).after(*tables),
        children,
        take_apart,
    )


class Carrier:
    """A form, with the buffers that hold its arrays."""

    def __init__(self, form: Form) -> None:
        self.form = form
        self.arrays = [
            arrays.empty(leaf.type, leaf.shape) for leaf in form.leaves() if leaf.shape is not None
        ]

    def parts(self, value: Any) -> tuple[list[Value], list[Any]]:
        """The value's scalars, and its arrays."""
        pairs = list(zip(self.form.leaves(), self.form.split(value), strict=True))
        return [leaf.scalar(p) for leaf, p in pairs if leaf.shape is None], [
            p for leaf, p in pairs if leaf.shape
        ]

    def value(self, scalars: Iterator[Value]) -> Any:
        held = iter(self.arrays)
        return self.form.join(next(scalars if leaf.shape is None else held) for leaf in self.form.leaves())


def transfer(targets: Sequence[Array], sources: Sequence[Any]) -> list[tuple[Array, Storage]]:
    """Copy all the arrays at once, and give each target with the storage that it now mirrors."""
    pairs = [(t, s) for t, s in zip(targets, sources, strict=True) if s is not UNUSED]
    moving = [(t, arrays.as_array(s)) for t, s in pairs if s is not t]
    overwritten = {target.storage for target, _ in moving}
    staged = [arrays.copy(source) if source.storage in overwritten else source for _, source in moving]
    for (target, _), source in zip(moving, staged, strict=True):
        with tracer().guarded_by(()):
            for a, b in zip(target.shape, source.shape, strict=False):
                arrays.same_size(a, b, "an array must keep its shape through a run-time branch or loop")
            broadcasting.assign(arrays.wrap(target.buffer), source)
    return [
        (target, arrays.storage_of(source)) for target, source in pairs if not isinstance(source, NUMBERS)
    ]
