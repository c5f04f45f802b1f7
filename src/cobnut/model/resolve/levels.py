"""The axis of a parameter or a definition: from its declared size, and from the ids that index it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cobnut.model.emit.indices import distinct
from cobnut.model.errors import ModelError
from cobnut.model.languages.syntax import Node
from cobnut.model.resolve.alignment import single
from cobnut.model.tree.axes import Axis, Kind
from cobnut.target.variables import Label

if TYPE_CHECKING:
    from cobnut.model.resolve.resolver import Resolver

MAX_PARAMETER_SIZE = 5_000_000


def levels_of(r: Resolver, sources: Sequence[Node], name: str = "") -> Axis:
    """The union of the values of these indices: in their declared order, or else sorted."""
    ids = [r.ids(source) for source in sources]
    if len({each.is_text for each in ids}) > 1:
        ids = [r.ids(source, as_text=True) for source in sources]
    by_key = {each.key: each for each in ids}
    if len({each.is_text for each in ids}) > 1:
        raise ModelError(
            f"{' and '.join(by_key)} index the same thing, but mix text with numbers.", sources[-1].span
        )
    known = r.levels.get(frozenset(by_key))
    if known is None:
        labels = {label for each in by_key.values() for label in distinct(r.emitter.value(each).example)}
        if not labels:
            raise ModelError(f"{sources[0].span} has no values.", sources[0].span)
        declared: list[Label] = list(dict.fromkeys(label for each in ids for label in each.order))
        order = (*declared, *sorted(labels - set(declared)))
        used = tuple(label for label in order if label in labels)
        known = Axis(
            len(used), Kind.LEVELS, labels=used, ids=list(by_key.values()), order=order * bool(declared)
        )
        r.levels[frozenset(by_key)] = known
    name = name or (ids[0].key if r.bare(sources[0]).kind == "name" else "")
    axis = Axis(known.length, Kind.LEVELS, name=name, labels=known.labels, ids=known.ids, order=known.order)
    axis.join(known)
    return axis


def uses_of_axis(r: Resolver, name: str, position: int) -> list[Node]:
    """The columns, and other arrays of data, that index this axis of a name anywhere."""
    indices = [index[position] for index in r.names.indexings.get(name, []) if position < len(index)]
    return [
        index
        for index in indices
        if not (r.names.takes_whole_axis(index) or index.is_range or index.is_call("c"))
        and r.names.is_data(index)
        and r.ids(index).axes
        and not r.ids(index).parameters
    ]


def _with_partners(r: Resolver, sources: list[Node]) -> list[Node]:
    """`a <- z * sigma` with `a[home] - a[away]` gives `z[home]` the levels of both columns."""
    spelt = {r.key(source): source for source in reversed(sources)}
    for name in r.names.definitions:
        indexings = r.names.indexings.get(name, [])
        for position in range(max(map(len, indexings), default=0)):
            if any(position < len(index) and r.key(index[position]) in spelt for index in indexings):
                spelt = {r.key(use): use for use in uses_of_axis(r, name, position)} | spelt
    return [sources[0], *spelt.values()]


def _is_a_count(r: Resolver, size: Node) -> bool:
    """A column stands for its levels, unless it is one number in every row and is never an index."""
    ids = r.ids(size)
    if not ids.axes:
        return True
    indices = {
        r.key(index) for indexings in r.names.indexings.values() for each in indexings for index in each
    }
    return not ids.is_text and ids.key not in indices and single(r, ids) is not None


def axis_of(
    r: Resolver, names: Sequence[str], position: int, size: Node | int | None, is_index: bool = False
) -> Axis:
    """`size` is a number or a column. `is_index` says that it stands after the name, as in a[group]."""
    uses = [use for name in names for use in uses_of_axis(r, name, position)]
    counted = Axis(size) if isinstance(size, int) else None
    if isinstance(size, Node):
        if size.kind == "name" and not r.names.is_defined(size.value) and uses:
            return levels_of(r, _with_partners(r, uses), size.value)
        if size.kind == "blank" or (size.is_range and r.whole_number(size.children[0]) != 1):
            raise ModelError("A size must be a number or a column of the data.", size.span)
        size, is_index = (size.children[1], False) if size.is_range else (size, is_index)
        if r.term(size).parameters:
            raise ModelError("A size must be a number or a column of the data.", size.span)
        if (is_index and r.ids(size).axes) or not _is_a_count(r, size):
            return levels_of(r, _with_partners(r, [size, *uses]))
        if not 0 < r.whole_number(size) <= MAX_PARAMETER_SIZE:
            raise ModelError(f"A size must be a count from 1 to {MAX_PARAMETER_SIZE:,}.", size.span)
        counted = r.axis_of_size(size)
    if not uses:
        return counted or Axis(1)
    levels = levels_of(r, _with_partners(r, uses))
    if counted is None or levels.length == counted.length:
        return levels
    if len(levels.order) == counted.length:  # with the levels that were declared and are not in the data
        return Axis(
            counted.length,
            Kind.LEVELS,
            name=levels.name,
            labels=levels.order,
            ids=levels.ids,
            order=levels.order,
        )
    return counted
