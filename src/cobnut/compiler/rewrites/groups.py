"""Rows are sorted by the group that they look up, so that the lanes of a vector mostly share one.

The back end then reads that group's effect once, and adds to its gradient a sum, not a scatter.
"""

from collections.abc import Sequence

import numpy as np

from cobnut.compiler.ir.emit import fold
from cobnut.compiler.ir.integers import affine
from cobnut.compiler.ir.nodes import Block, Op, Value, is_data
from cobnut.compiler.passes.data_values import DataValues, look_up
from cobnut.compiler.passes.rewriter import Rewriter
from cobnut.compiler.rewrites.log import Fired
from cobnut.compiler.rewrites.repeated_rows import only_sums

_ROWS_PER_GROUP = 24


def sort_by_group(function: Block, fired: Fired) -> Block:
    return _Sorter(fired).run(function)


class _Sorter(Rewriter):
    def __init__(self, fired: Fired) -> None:
        super().__init__()
        self.data = DataValues()
        self.fired = fired

    def _order(self, loop: Op) -> np.ndarray | None:
        body, keys = loop.blocks[0], []
        index = body.params[0]
        for op in body.walk():
            if op.name == "load" and not is_data(op.operands[0]):
                for at in op.operands[1:]:
                    if index in (axes := self.data.axes(at) or ()):
                        if axes != (index,) or index in affine(at)[0]:
                            return None  # this array is read in order, and would no longer be
                        keys.append(self.data.evaluate(at, axes))
        keys.sort(key=lambda key: -len(np.unique(key)))
        if (
            not keys
            or len(keys[-1]) < _ROWS_PER_GROUP * len(np.unique(keys[-1]))
            or (np.diff(keys[-1]) >= 0).all()
        ):
            return None
        return np.lexsort(keys)

    def on_loop(self, op: Op) -> Sequence[Value]:
        order = self._order(op) if only_sums(op) else None
        if order is None:
            return super().on_loop(op)
        self.fired.append(("rows are sorted by group", op.location))

        def step(i: Value, *totals: Value) -> list[Value]:
            following = self.inline(op.blocks[0], [look_up(order, [i]), *totals])[1:]
            self.builder.location = op.location
            return following

        return [op.operands[0], *fold(len(order), step, self.all(op.operands[1:]))]
