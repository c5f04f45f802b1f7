"""A sum over rows visits each distinct row once, weighted by how often it occurs."""

from collections.abc import Sequence

import numpy as np

from cobnut.compiler.ir.analysis import runs_to_end, sums, writes
from cobnut.compiler.ir.emit import fold
from cobnut.compiler.ir.nodes import FLOAT, Op, Value, constant
from cobnut.compiler.ir.operations import Loop
from cobnut.compiler.ir.table import ORDERED
from cobnut.compiler.passes.data_values import count_distinct, distinct_rows, look_up
from cobnut.compiler.rewrites.rewrite import Rewrite

_FEWEST_ROWS = 32
_SAMPLED = 4096  # rows that show whether a continuous column is there


def only_sums(loop: Op, fewest: int = _FEWEST_ROWS) -> bool:
    """Whether it is a long loop that does nothing but add up floats, so that its rows may be rearranged."""
    body = loop.body
    floats = [param for param in sums(loop) if param.type == FLOAT]
    if not runs_to_end(loop) or (loop.operands[0].constant or 0) < fewest:
        return False
    pure = all(map(body.defines, writes(body))) and not any(op.kind.effect == ORDERED for op in body.walk())
    return pure and 0 < len(floats) == len(body.params) - 1


class Rearranger(Rewrite):
    """The base of rewrites that run a loop of sums over other rows, or in another order."""

    def over_rows(
        self, loop: Op, rows: np.ndarray, totals: Sequence[Value], weights: np.ndarray | None = None
    ) -> list[Value]:
        def step(i: Value, *so_far: Value) -> list[Value]:
            terms = self.inline(loop.body, [look_up(rows, [i]), *(constant(0.0) for _ in so_far)])[1:]
            self.builder.location = loop.location
            weight = 1.0 if weights is None else look_up(weights, [i])
            return [total + weight * term for total, term in zip(so_far, terms, strict=True)]

        return fold(len(rows), step, totals)


class CollapseRows(Rearranger):
    def _columns(self, loop: Op) -> list[np.ndarray] | None:
        """All through which the body sees its index, with one row for each iteration."""
        if not only_sums(loop):
            return None
        body, trips = loop.body, loop.operands[0].high
        index, columns = body.params[0], []
        for value in self.data.frontier(body):
            axes = self.data.axes(value) or ()
            if index in axes:
                column = np.moveaxis(self.data.evaluate(value, axes), axes.index(index), 0).reshape(trips, -1)
                if count_distinct(column[:_SAMPLED, -1]) == min(trips, _SAMPLED):
                    return None
                columns.append(column)
        return columns

    def on_loop(self, op: Loop) -> Sequence[Value]:
        columns = self._columns(op)
        if not columns:
            return super().on_loop(op)
        first, groups = distinct_rows(columns)
        if len(first) > len(groups) * 0.6:
            return super().on_loop(op)
        self.fired.append(
            (f"{len(groups):,} rows are {len(first):,} distinct ones with weights", op.location)
        )
        return [
            op.operands[0],
            *self.over_rows(op, first, self.all(op.operands[1:]), np.bincount(groups).astype(float)),
        ]
