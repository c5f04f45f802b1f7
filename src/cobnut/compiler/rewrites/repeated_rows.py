"""A sum over rows visits each distinct row once, weighted by how often it occurs."""

from collections.abc import Sequence

import numpy as np

from cobnut.compiler.ir.analysis import OPAQUE, reductions, runs_to_end, writes
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value, constant
from cobnut.compiler.passes.data_values import DataValues, distinct_rows, look_up
from cobnut.compiler.passes.rewriter import Rewriter
from cobnut.compiler.rewrites.log import Fired

_FEWEST_ROWS = 32
_SAMPLED = 4096  # rows that show whether a continuous column is there


def collapse_rows(function: Block, fired: Fired) -> Block:
    return _Collapser(fired).run(function)


def only_sums(loop: Op) -> bool:
    """Whether it is a long loop that does nothing but add up floats, so that its rows may be rearranged."""
    body = loop.blocks[0]
    sums = [param for param, (kind, _) in reductions(loop).items() if kind == "add" and param.type == FLOAT]
    if not runs_to_end(loop) or (loop.operands[0].constant or 0) < _FEWEST_ROWS:
        return False
    pure = all(map(body.defines, writes(body))) and not any(op.name in OPAQUE for op in body.walk())
    return pure and 0 < len(sums) == len(body.params) - 1


class _Collapser(Rewriter):
    def __init__(self, fired: Fired) -> None:
        super().__init__()
        self.data = DataValues()
        self.fired = fired

    def _columns(self, loop: Op) -> list[np.ndarray] | None:
        """All through which the body sees its index, with one row for each iteration."""
        if not only_sums(loop):
            return None
        body, trips = loop.blocks[0], loop.operands[0].constant
        index, columns = body.params[0], []
        for value in self.data.frontier(body):
            axes = self.data.axes(value) or ()
            if index in axes:
                column = np.moveaxis(self.data.evaluate(value, axes), axes.index(index), 0).reshape(trips, -1)
                if len(np.unique(column[:_SAMPLED, -1])) == min(trips, _SAMPLED):
                    return None
                columns.append(column)
        return columns

    def on_loop(self, op: Op) -> Sequence[Value]:
        columns = self._columns(op)
        if not columns:
            return super().on_loop(op)
        first, groups = distinct_rows(columns)
        if len(first) > len(groups) * 0.6:
            return super().on_loop(op)
        self.fired.append(
            (f"{len(groups):,} rows are {len(first):,} distinct ones with weights", op.location)
        )
        old, initial = op.blocks[0], self.all(op.operands[1:])
        with self.builder.inside(self.open_loop(old, constant(len(first)), initial)) as body:
            index, *totals = body.params
            terms = self.inline(old, [look_up(first, [index]), *(constant(0.0) for _ in totals)])[1:]
            weight = look_up(np.bincount(groups).astype(float), [index])
            body.yields = [
                constant(True),
                *(t + weight * term for t, term in zip(totals, terms, strict=True)),
            ]
        self.builder.location = op.location
        return [op.operands[0], *self.builder.loop(body, initial)[1:]]
