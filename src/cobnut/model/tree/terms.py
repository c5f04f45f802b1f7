"""The nodes of a model's tree.

A term says which axes its value has, and `across` which axes of its parts it mixes. Along any other
axis it works element by element, so it can be computed for some rows alone, or for new ones.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

from cobnut.model.languages.syntax import Span
from cobnut.model.tree.axes import Axes, Axis, Labels, shape_of

if TYPE_CHECKING:
    import numpy as np

    from cobnut.model.tree.lines import Prior


class Term:
    across: Axes = ()
    is_text = False
    is_factor = False
    is_opaque = False  # whether it must be computed whole, even where only some of its rows are wanted

    def __init__(self, span: Span, axes: Sequence[Axis] = (), parts: Sequence[Term] = ()) -> None:
        self.span, self.axes, self.parts = span, tuple(axes), tuple(parts)
        self.origin: Term = self  # what it is a mention of
        self.parameters: frozenset[str] = frozenset[str]().union(*(part.parameters for part in parts))
        # Whether it stands for one row at a time, as X[i, ] does. The rows are then its first axis.
        self.each: bool = any(p.each and p.axes and p.axes[0].among(self.axes[:1]) for p in parts)

    def mentioned(self, span: Span, each: bool | None = None) -> Self:
        mention = copy.copy(self)
        mention.span, mention.each = span, self.each if each is None else each and bool(self.axes)
        return mention

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.axes)

    def has(self, axis: Axis) -> bool:
        return axis.among(self.axes)

    def walk(self, into: Callable[[Term], bool] = lambda _: True) -> Iterator[Term]:
        """Itself and all that it is made of, each once. `into` says whose parts to visit."""
        waiting, seen = [self], {self.origin}
        while waiting:
            yield (term := waiting.pop())
            for part in reversed(term.parts) if into(term) else ():
                if part.origin not in seen:
                    seen.add(part.origin)
                    waiting.append(part)


class Literal(Term):
    def __init__(self, span: Span, value: float | str) -> None:
        super().__init__(span)
        self.value, self.is_text = value, isinstance(value, str)


class Column(Term):
    """An array of the data, as a value or as ids. One of a single column or element may lack that axis."""

    def __init__(self, span: Span, name: str, axes: Sequence[Axis], is_text: bool, as_ids: bool) -> None:
        super().__init__(span, axes)
        self.name, self.is_text, self.as_ids = name, is_text, as_ids


class Parameter(Term):
    prior: Prior

    def __init__(self, span: Span, name: str, axes: Sequence[Axis]) -> None:
        super().__init__(span, axes)
        self.name, self.parameters = name, frozenset([name])
        for axis in axes:
            axis.holds_parameter = True


class Filled(Term):
    """A column whose missing values are parameters."""

    is_opaque = True

    def __init__(self, column: Column, imputed: Term) -> None:
        super().__init__(column.span, column.axes, (column, imputed))
        self.column, self.name = column, column.name


class Named(Term):
    """A value with a line of its own in the Python."""

    def __init__(self, name: str, value: Term, axes: Axes | None = None) -> None:
        super().__init__(value.span, value.axes if axes is None else axes, (value,))
        self.name, self.is_text, self.is_factor = name, value.is_text, value.is_factor


class Apply(Term):
    """Python's `template`, with its parts in the places {0}, {1} and so on.

    `level` is how tightly its outermost operator binds, and `part_levels` how tightly each part's must.
    """

    def __init__(
        self,
        span: Span,
        template: str,
        parts: Sequence[Term],
        axes: Sequence[Axis],
        across: Sequence[Axis] = (),
        level: int = 9,
        part_levels: Sequence[int] = (),
    ) -> None:
        super().__init__(span, axes, parts)
        self.template, self.across = template, tuple(across)
        self.level, self.part_levels = level, tuple(part_levels) or (0,) * len(parts)


class MatrixProduct(Apply):
    pass


class Elementwise(Apply):
    """Its parts broadcast to its own shape."""

    needs_first = False  # whether a missing value in its first part would be hidden, as by ifelse
    of_link = ""  # the attribute of a link that gives the same value without rounding


class Test(Elementwise):
    """One where it holds and zero where it does not. A missing value stays missing."""

    settled_by: bool | None = None  # as in R, one known side may settle & or |


class IsMissing(Term):
    pass


class InverseLink(Term):
    """`link` is a class in `distributions.links`, which remembers the scale of its part."""

    def __init__(self, span: Span, link: str, scaled: Term) -> None:
        super().__init__(span, scaled.axes, (scaled,))
        self.link, self.across = link, scaled.axes[-1:] if link == "Softmax" else ()


class Spread(Term):
    """An operand with axes of length one added, by `subscript`, so that it broadcasts as it was placed."""

    def __init__(self, value: Term, subscript: str) -> None:
        super().__init__(value.span, value.axes, (value,))
        self.subscript, self.is_text = subscript, value.is_text


class Repeated(Term):
    """A value broadcast along further axes."""


class Size(Term):
    """How many elements some axes have. That is data, even for a parameter."""

    follows_data = False  # as the end of a stretch of rows does; any other keeps its fitted value

    def __init__(self, span: Span, measured: Sequence[Axis]) -> None:
        super().__init__(span)
        self.measured = tuple(measured)


class Range(Term):
    """From its first part to its second."""

    is_stretch = False  # whether it is an index


class Times(Term):
    """When each element of its one axis is."""


class Ids(Term):
    """An index. Those with the same `key` have the same values; `order` is any that was declared."""

    is_opaque = True
    is_order_meant = True  # rather than being what pandas gives any categories

    def __init__(self, value: Term, key: str, order: Labels) -> None:
        super().__init__(value.span, value.axes, (value,))
        self.key, self.order, self.is_text = key, order, value.is_text


class Pick(NamedTuple):
    """One index of a term. It gives labels of the axis `by`, or else positions from 1."""

    term: Term
    by: Axis | None = None
    is_mask: bool = False


class Index(Term):
    """`picks` has None for an axis that is taken whole. Those that are arrays go in step."""

    def __init__(self, span: Span, base: Term, picks: Sequence[Pick | None], axes: Sequence[Axis]) -> None:
        super().__init__(span, axes, (base, *(pick.term for pick in picks if pick)))
        self.base, self.picks, self.is_text = base, tuple(picks), base.is_text
        self.across = tuple(axis for axis, pick in zip(base.axes, picks, strict=False) if pick)


class Relabelled(Term):
    """A value with one of its axes in the order of another's labels."""

    def __init__(self, value: Term, position: int, to: Axis) -> None:
        super().__init__(value.span, (*value.axes[:position], to, *value.axes[position + 1 :]), (value,))
        self.position, self.is_text = position, value.is_text
        self.is_opaque = value.has(to) or value.axes[position].among(self.axes)


class PerLevel(Term):
    """What is the same in all rows of a group, once for each group. With no `levels`, just once."""

    is_opaque = True

    def __init__(self, value: Term, levels: Sequence[Axis]) -> None:
        super().__init__(value.span, (*levels, *value.axes[1:]), (value,))
        self.levels, self.is_text = tuple(levels), value.is_text


class Coded(Term):
    """Categories, numbered from `first` in the order of their `labels`."""

    is_opaque = True

    def __init__(self, value: Term, labels: Labels, first: int) -> None:
        super().__init__(value.span, value.axes, (value,))
        self.labels, self.first = labels, first


class Helper(Term):
    """A call of the user's own function. Nothing is known of how it treats its arguments' axes."""

    is_opaque = True

    def __init__(
        self,
        span: Span,
        name: str,
        function: Callable[..., object],
        keywords: Sequence[str],
        parts: Sequence[Term],
    ) -> None:
        super().__init__(span, (), parts)
        self.name, self.function, self.keywords = name, function, tuple(keywords)


class FromData(Term):
    """Rows that `compute` makes from the same rows of its parts, which are data. It is told how many."""

    def __init__(
        self,
        span: Span,
        parts: Sequence[Term],
        axes: Sequence[Axis],
        compute: Callable[[Sequence[np.ndarray], int], np.ndarray],
    ) -> None:
        super().__init__(span, axes, parts)
        self.compute = compute


class Given(NamedTuple):
    """An argument of a distribution: the keyword to pass it by (or ""), what it is, and its value."""

    keyword: str
    role: str
    value: Term


class Family(Term):
    """A distribution. Its axes are those of the values that it is about; the last `event_rank` make one."""

    def __init__(
        self, span: Span, name: str, arguments: Sequence[Given], axes: Sequence[Axis], event_rank: int
    ) -> None:
        super().__init__(span, axes, [argument.value for argument in arguments])
        self.name, self.arguments, self.event_rank = name, tuple(arguments), event_rank

    @property
    def batch(self) -> Axes:
        return self.axes[: len(self.axes) - self.event_rank]

    @property
    def event(self) -> Axes:
        return self.axes[len(self.axes) - self.event_rank :]

    @property
    def is_series(self) -> bool:
        """Whether its last axis is time, along which it can go on."""
        return any(given.role == "times" for given in self.arguments)

    def as_drawn(self) -> Family:
        """Flags and weights describe the observed values, and draws are of the values behind them."""
        return self.changed(lambda given: None if given.role in ("flag", "weight") else given)

    def changed(self, change: Callable[[Given], Given | None]) -> Family:
        """With each argument changed, or for None left out, also in the distributions it is made of."""
        inner = (
            given._replace(value=given.value.changed(change)) if isinstance(given.value, Family) else given
            for given in self.arguments
        )
        return Family(
            self.span, self.name, list(filter(None, map(change, inner))), self.axes, self.event_rank
        )


def columns_in(term: Term) -> list[Column]:
    return [each for each in term.walk() if isinstance(each, Column)]
