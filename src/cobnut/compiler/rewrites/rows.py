"""Rewrites that run a loop of sums over other rows, or in another order. Each is a plan for one loop."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from cobnut.compiler.backend.packing import LARGE, narrowest
from cobnut.compiler.ir.analysis import runs_to_end, sums, writes
from cobnut.compiler.ir.emit import fold
from cobnut.compiler.ir.integers import affine
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value, constant, is_data
from cobnut.compiler.ir.operations import Load, Loop
from cobnut.compiler.ir.table import ORDERED
from cobnut.compiler.passes.data_values import DataValues, distinct_rows, grid_size, look_up, trips_of
from cobnut.compiler.passes.rewriter import Rewriter
from cobnut.compiler.rewrites.rewrite import Fired

_FEWEST_ROWS = 32
_SAMPLED = 4096  # rows that show whether a continuous column is there
_ROWS_PER_GROUP = 24

# What to tell the user; then the rows of each loop that takes the old one's place, with any weights.
Plan = tuple[str, list[tuple[np.ndarray, np.ndarray | None]]]


def rearrange(planner: Callable[[Op, DataValues], Plan | None], function: Block, fired: Fired) -> Block:
    data = DataValues()
    plans = {loop: plan for loop in function.find(Loop) if (plan := planner(loop, data))}
    return _Rearranger(plans, fired).run(function) if plans else function


class _Rearranger(Rewriter):
    def __init__(self, plans: Mapping[Loop, Plan], fired: Fired) -> None:
        super().__init__()
        self.plans, self.fired = plans, fired

    def on_loop(self, op: Loop) -> Sequence[Value]:
        if op not in self.plans:
            return super().on_loop(op)
        (note, parts), totals = self.plans[op], self.all(op.operands[1:])
        self.fired.append((note, op.location))
        for rows, weights in parts:
            totals = self._over(op, rows, weights, totals)
        return [op.operands[0], *totals]

    def _over(
        self, loop: Op, rows: np.ndarray, weights: np.ndarray | None, totals: list[Value]
    ) -> list[Value]:
        def step(i: Value, *so_far: Value) -> list[Value]:
            terms = self.inline(loop.body, [look_up(rows, [i]), *(constant(0.0) for _ in so_far)])[1:]
            self.builder.location = loop.location
            weight = 1.0 if weights is None else look_up(weights, [i])
            return [total + weight * term for total, term in zip(so_far, terms, strict=True)]

        return fold(len(rows), step, totals)


def _only_sums(loop: Op, fewest: int = _FEWEST_ROWS) -> bool:
    """Whether it is a long loop that does nothing but add up floats, so that its rows may be rearranged."""
    body = loop.body
    floats = [param for param in sums(loop) if param.type == FLOAT]
    if not runs_to_end(loop) or (loop.operands[0].constant or 0) < fewest:
        return False
    pure = all(map(body.defines, writes(body))) and not any(op.kind.effect == ORDERED for op in body.walk())
    return pure and 0 < len(floats) == len(body.params) - 1


def without_repeats(loop: Op, data: DataValues) -> Plan | None:
    """Each distinct row is visited once, weighted by how often it occurs."""
    if not _only_sums(loop):
        return None
    index, trips = loop.body.params[0], loop.operands[0].high
    columns = []  # all through which the body sees its index, with one row for each iteration
    for value in data.frontier(loop.body):
        if index in (axes := data.axes(value) or ()):
            columns.append(np.moveaxis(data.evaluate(value, axes), axes.index(index), 0).reshape(trips, -1))
            if _count_distinct(columns[-1][:_SAMPLED, -1]) == min(trips, _SAMPLED):
                return None
    if not columns:
        return None
    first, groups = distinct_rows(columns)
    note = f"{trips:,} rows are {len(first):,} distinct ones with weights"
    return None if len(first) > trips * 0.6 else (note, [(first, np.bincount(groups).astype(float))])


def by_group(loop: Op, data: DataValues) -> Plan | None:
    """Rows are sorted by the group that they look up, so that the lanes of a vector mostly share one.

    The back end then reads that group's effect once, and adds to its gradient a sum, not a scatter.
    """
    index, keys = loop.body.params[0], []
    for op in loop.body.find(Load) if _only_sums(loop) else ():
        for at in op.index:
            if not is_data(op.buffer) and index in (axes := data.axes(at) or ()):
                if axes != (index,) or index in affine(at)[0]:
                    return None  # this array is read in order, and would no longer be
                keys.append(data.evaluate(at, axes))
    keys.sort(key=lambda key: -_count_distinct(key))
    if not keys or len(keys[-1]) < _ROWS_PER_GROUP * _count_distinct(keys[-1]):
        return None
    return (
        None if (np.diff(keys[-1]) >= 0).all() else ("rows are sorted by group", [(np.lexsort(keys), None)])
    )


def by_type(loop: Op, data: DataValues) -> Plan | None:
    """The dot product of a large matrix's row is split by the types that hold its columns exactly.

    The back end lays each part out on its own, so indicators and counts take one byte beside the floats.
    """
    used = data.frontier(loop.body) if _only_sums(loop, fewest=2) else ()
    tables = [value for value in used if value.type == FLOAT and len(data.axes(value) or ()) == 2]
    axes = data.axes(tables[0]) if len(tables) == 1 else None
    if not axes or axes[1] is not loop.body.params[0]:
        return None
    if grid_size(axes) < LARGE or trips_of(axes[1]) > trips_of(axes[0]):
        return None
    widths = np.array([narrowest(column).itemsize for column in data.evaluate(tables[0], axes).T])
    if widths.mean() > 0.85 * widths.max():
        return None
    parts = [(np.flatnonzero(widths == width), None) for width in np.unique(widths)]
    return "columns are stored in the narrowest exact types", [*parts]


def _count_distinct(numbers: np.ndarray) -> int:
    return len(np.unique(numbers, return_counts=True)[1])  # without the counts, it would import `np.ma`
