"""Lines that give each element of an array in terms of earlier ones, as one line about the whole array.

That is `u[2:N] ~ dnorm(u[1:(N - 1)], s)`, `u[t] ~ dnorm(u[t - 1], s)` in a loop or not, and `diff(u) ~ ...`,
each with any line about `u[1]`. Normal steps about a straight function of the last value become an
`autoregression`, which can be drawn and continued. Any others become a custom density.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cobnut.data.dataset import Dataset
from cobnut.distributions.dist import FAMILIES
from cobnut.model.errors import ModelError, at_line
from cobnut.model.languages import foreign
from cobnut.model.languages.syntax import Node, Statement
from cobnut.model.languages.writing import expression
from cobnut.model.resolve import arguments

_ANY_TIME = " "  # no column has this name


def _number(value: float, like: Node) -> Node:
    return Node("number", float(value), like.span)


def _chain(left: Node, operator: str, right: Node) -> Node:
    return Node("chain", (operator,), left.span, (left, right))


def _call(name: str, *children: Node) -> Node:
    return Node("call", name, children[0].span, children)


def _back(node: Node, count: float) -> Node:
    if node.kind == "number":
        return _number(node.value - count, node)
    return _chain(node, "-", _number(count, node)) if count else node


def _replaced(node: Node, change: Callable[[Node], Node | None]) -> Node:
    return change(node) or node.with_children(_replaced(child, change) for child in node.children)


def _lag(index: Node, own: Node) -> int | None:
    """How far `index` is behind the index on the left."""
    if expression(index) == expression(own):
        return 0
    if index.is_range and own.is_range and index.children[0].kind == own.children[0].kind == "number":
        count = own.children[0].value - index.children[0].value
        return (
            int(count) if expression(index.children[1]) == expression(_back(own.children[1], count)) else None
        )
    if own.kind != "name" or index.kind != "chain" or index.value != ("-",):
        return None
    name, count = index.children
    is_lag = name.value == own.value and count.kind == "number" and count.value.is_integer()
    return int(count.value) if is_lag else None


class _Step(NamedTuple):
    """A line whose last index is `time`."""

    line: Statement
    time: Node

    def lag(self, node: Node) -> int | None:
        """If the node is an earlier element of the same series."""
        head, *indices = node.children or (node,)
        if node.kind != "index" or head.value != self.line.names[0] or len(indices) != len(self.line.indices):
            return None
        is_same = list(map(expression, indices[:-1])) == list(map(expression, self.line.indices[:-1]))
        return _lag(indices[-1], self.time) if is_same else None

    def lags(self, node: Node) -> list[int]:
        return [lag for each in node.walk() if (lag := self.lag(each)) is not None]

    @property
    def order(self) -> int:
        return max(self.lags(self.line.right), default=0)

    @property
    def stretch(self) -> Node | None:
        return self.line.loop[1] if self.line.loop else self.time if self.time.is_range else None

    def column(self, table: Dataset) -> str:
        """The one that has the times, if they are data."""
        is_column = self.time.kind == "name" and self.time.value in table and not self.line.loop
        return str(self.time.value) if is_column else ""

    def times(self, table: Dataset) -> np.ndarray:
        with at_line(self.time.span):
            return table.values(name) if (name := self.column(table)) else np.empty(0)

    def is_straight(self, node: Node) -> bool:
        parts = [k for k, child in enumerate(node.children) if self.lags(child)]
        if self.lag(node) or not parts:
            return True
        is_sum = node.kind in ("chain", "prefix") and node.value[0] in "+-"
        is_multiple = node.kind == "chain" and {*node.value} <= {"*", "/"} and len(parts) == 1
        is_linear = is_sum or (is_multiple and ("*", *node.value)[parts[0]] == "*")
        return is_linear and all(self.is_straight(node.children[k]) for k in parts)

    def with_last_at(self, value: float, mean: Node) -> Node:
        return _replaced(mean, lambda node: _number(value, node) if self.lag(node) else None)

    def over(self, stretch: Node, whole: Node, has_other_times: bool) -> Node:
        """The right side for all of a stretch at once. `whole` stands for the series itself."""

        def behind(count: int) -> Node:
            return stretch.with_children(_back(end, count) for end in stretch.children)

        def change(node: Node) -> Node | None:
            if (lag := self.lag(node)) is not None:
                return node.with_children([whole, *node.children[1:-1], behind(lag)])
            lag = _lag(node, self.time) if has_other_times else None
            return None if lag is None else behind(lag)

        return _replaced(self.line.right, change)


def _normal(node: Node) -> list[Node] | None:
    """Its mean and sd."""
    is_normal = (
        node.kind == "call" and FAMILIES.get(node.value) is FAMILIES["normal"] and len(node.children) == 2
    )
    return [argument for _, _, argument in arguments.arguments_of(node)] if is_normal else None


def _log_density(value: Node, family: Node) -> Node:
    arguments.arguments_of(family)
    call = Node(
        "call", f"{family.value}_lpdf", family.span, (value, *family.children), ("", *family.keywords)
    )
    return _call("sum", call)


def _as_autoregression(step: _Step, firsts: Sequence[Statement]) -> Node | None:
    given, first = _normal(step.line.right), _normal(firsts[0].right) if firsts else []
    if not given or first is None or step.order != 1 or step.lags(given[1]) or not step.is_straight(given[0]):
        return None
    shift, at_one = step.with_last_at(0, given[0]), step.with_last_at(1, given[0])
    parts = [shift, _chain(at_one, "-", shift), given[1], *first]
    if any(node.is_range or _lag(node, step.time) is not None for part in parts[:3] for node in part.walk()):
        return None
    return Node("call", "autoregression", step.line.right.span, tuple(parts))


def _as_custom(step: _Step, firsts: Sequence[Statement], table: Dataset) -> Node:
    line, times = step.line, np.unique(by_row := step.times(table))
    if line.indices[1:] or times.dtype.kind == "U" or np.any(np.diff(times) != 1):
        raise ModelError(
            "Only normal steps about a straight function of the last value can have groups or gaps in time.",
            line.span,
            f"Number the times from 1, and write {line.names[0]}[2:N] ~ ... for one series.",
        )
    whole = _call("to_vector", line.targets[0])
    stretch = step.stretch or _chain(_number(step.order + 1, step.time), ":", _call("length", whole))
    counts_rows = np.array_equal(by_row, np.arange(len(by_row)) + 1)  # so that x[t] is x at that time
    total = _log_density(
        Node("index", None, line.span, (whole, stretch)), step.over(stretch, whole, counts_rows)
    )
    for first in firsts:
        place = _replaced(
            first.indices[0], lambda x: None if x.children else _number(_place(x.value, times), x)
        )
        total = _chain(total, "+", _log_density(Node("index", None, first.span, (whole, place)), first.right))
    return _call("custom", total)


def _place(number: float, times: np.ndarray) -> float:
    """A literal index is a time if there is such a one, and otherwise counts from 1."""
    return float(np.searchsorted(times, number) + 1) if number in times.tolist() else number


def _checked_firsts(step: _Step, lines: Sequence[Statement], table: Dataset) -> list[Statement]:
    """The other lines about the series, which must each be about values that come before the steps."""
    times, seen = np.unique(step.times(table)), list[float]()
    for line in lines:
        last = line.indices[-1] if len(line.indices) == len(step.line.indices) else line.targets[0]
        ends = last.children if last.is_range else (last, last)
        is_literal = all(end.kind == "number" for end in ends)
        seen += (
            np.arange(*(_place(x.value, times) + k for k, x in enumerate(ends))).tolist()
            if is_literal
            else [0]
        )
        if len({*seen}) < len(seen) or not {*seen} <= {*range(1, step.order + 1)}:
            reason = f"{line.names[0]} has a prior already, on line {step.line.span.line}."
            raise ModelError(
                reason, line.span, f"Only its first value can have a line too: {line.names[0]}[1] ~ ..."
            )
    return list(lines)


def _size(step: _Step, lines: Sequence[Statement], table: Dataset) -> Node | None:
    """A series that no line sizes or picks from has an element for each row of the outcome."""
    name = step.line.names[0]
    declared = (x.sizes[-1] for x in lines if x.names == [name] and x.sizes)
    if size := step.stretch.children[1] if step.stretch else next(declared, None):
        return size
    nodes = (node for x in lines if name not in x.names for node in x.right.walk())
    if step.column(table) or any(node.kind == "index" and node.children[0].value == name for node in nodes):
        return None
    outcomes = [x.targets[0] for x in lines if x.is_random and x.names[0] in table]
    return _call("length", outcomes[0]) if outcomes else None


def _whole(step: _Step, lines: Sequence[Statement], size: Node | None, table: Dataset) -> Statement:
    line, stretch = step.line, step.stretch
    if min(step.lags(line.right)) < 1:
        raise ModelError("An element can depend only on earlier ones.", line.span)
    if stretch and stretch.children[0].value != step.order + 1:
        raise ModelError(f"These steps must start at element {step.order + 1}.", stretch.span)
    firsts = _checked_firsts(step, [x for x in lines if not x.right.is_call("flat", "dflat")], table)
    right = _as_autoregression(step, firsts) or _as_custom(step, firsts, table)
    if step.column(table):
        return line._replace(right=right)
    line = line._replace(right=right, indices=line.indices[:-1], loop=None)
    return line._replace(declared="vector", sizes=(size,)) if size else line


def _from_differences(line: Statement) -> Statement:
    """diff(u) ~ dnorm(d, s) is u[t] ~ dnorm(u[t - 1] + d, s)."""
    indices = line.indices or (Node("name", _ANY_TIME, line.targets[0].span),)
    before = Node("index", None, line.span, (line.targets[0], *indices[:-1], _back(indices[-1], 1)))
    named = zip(arguments.names_of(line.right), arguments.arguments_of(line.right), strict=False)
    centres = [node for name, (keyword, _, node) in named if (keyword or name) in ("mean", "location", "mu")]
    if not centres or arguments.arguments_of(line.right)[0][1] == "rate":
        raise ModelError("Differences need a family with a location, such as dnorm(0, sd).", line.right.span)
    right = _replaced(line.right, lambda node: _chain(before, "+", node) if node is centres[0] else None)
    return line._replace(link="", indices=indices, right=right)


def _with_means_written_out(lines: list[Statement]) -> list[Statement]:
    """mu[t] <- rho * u[t - 1] has no first element, so it goes into the lines that read mu[t]."""
    random = {line.names[0] for line in lines if line.is_random and line.indices}
    for line in lines:
        if line.is_random or len(line.indices) != 1 or line.link:
            continue
        lagged = (x for x in line.right.walk() if x.kind == "index" and x.children[0].value in random)
        if line.loop or any(_lag(x.children[-1], line.indices[0]) for x in lagged):
            own = expression(Node("index", None, line.span, (line.targets[0], *line.indices)))

            def change(node: Node, own: str = own, right: Node = line.right) -> Node | None:
                return right if node.kind == "index" and expression(node) == own else None

            rest = [x._replace(right=_replaced(x.right, change)) for x in lines if x is not line]
            if not any(line.names[0] in x.right.names() for x in rest):
                return _with_means_written_out(rest)
    return lines


def _as_observed_series(line: Statement, lines: Sequence[Statement], table: Dataset) -> Statement:
    """y[g, t] ~ ar1(...) is about the rows of a column y, where those of an effect are about its levels."""
    name, right = line.names[0], line.right
    is_by_time = line.is_random and name in table and not line.loop and len(line.targets) == 1
    if not (is_by_time and line.indices and all(x.kind == "name" and x.value in table for x in line.indices)):
        return line
    if _Step(line, line.indices[-1]).order:
        index = ", ".join(x.value for x in line.indices)
        advice = f"Write {name}[{index}] ~ ar1(mean, sd, rho), or random_walk(mean, sd)."
        raise ModelError(
            f"{name} is observed, so its steps cannot be written by the times.", line.span, advice
        )
    nodes = (node for x in lines for node in x.right.walk())
    if not right.is_call("ar1", "random_walk") or any(
        x.kind == "index" and x.children[0].value == name for x in nodes
    ):
        return line
    *groups, time = line.indices
    named = zip(arguments.names_of(right), arguments.arguments_of(right), strict=False)
    given = {keyword or own: node for own, (keyword, _, node) in named}
    given |= {"time": time} | (
        {"series": _call("interaction", *groups) if groups[1:] else groups[0]} if groups else {}
    )
    call = Node("call", "serial_normal", right.span, tuple(given.values()), tuple(given))
    return line._replace(indices=(), right=call)


def without_recursions(statements: Sequence[Statement], table: Dataset) -> list[Statement]:
    defined = {line.names[0] for line in statements if not line.is_random}

    def is_parameter(line: Statement) -> bool:
        is_one = line.is_random and len(line.targets) == 1 and not line.condition
        return is_one and line.names[0] not in defined and line.names[0] not in table

    lines = [_from_differences(x) if x.link == "diff" and is_parameter(x) else x for x in statements]
    lines = _with_means_written_out([_as_observed_series(x, lines, table) for x in lines])
    for step in [_Step(line, line.indices[-1]) for line in lines if line.indices and not line.link]:
        line, name = step.line, step.line.names[0]
        if not any(x is line for x in lines) or (line.loop and line.loop[0].value != step.time.value):
            continue
        if is_parameter(line) and step.order:
            others = [x for x in lines if x is not line and x.is_random and x.names == [name]]
            whole = _whole(step, others, _size(step, lines, table), table)
            lines = [whole if x is line else x for x in lines if not any(x is other for other in others)]
        elif line.loop and line.is_random and name in table:
            right = step.over(line.loop[1], line.targets[0], True)
            over = line._replace(right=right, indices=(*line.indices[:-1], line.loop[1]), loop=None)
            lines = [over if x is line else x for x in lines]
    for line in lines:
        if line.loop:
            raise foreign.no_loops(line.loop[0].span)
    return lines
