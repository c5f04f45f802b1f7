"""Rows are sorted by the group that they look up, so that the lanes of a vector mostly share one.

The back end then reads that group's effect once, and adds to its gradient a sum, not a scatter.
"""

from collections.abc import Sequence

import numpy as np

from cobnut.compiler.ir.integers import affine
from cobnut.compiler.ir.nodes import Op, Value, is_data
from cobnut.compiler.ir.operations import Load, Loop
from cobnut.compiler.passes.data_values import count_distinct
from cobnut.compiler.rewrites.repeated_rows import Rearranger, only_sums

_ROWS_PER_GROUP = 24


class SortByGroup(Rearranger):
    def _order(self, loop: Op) -> np.ndarray | None:
        body, keys = loop.body, []
        index = body.params[0]
        for op in body.walk():
            if isinstance(op, Load) and not is_data(op.operands[0]):
                for at in op.operands[1:]:
                    if index in (axes := self.data.axes(at) or ()):
                        if axes != (index,) or index in affine(at)[0]:
                            return None  # this array is read in order, and would no longer be
                        keys.append(self.data.evaluate(at, axes))
        keys.sort(key=lambda key: -count_distinct(key))
        if (
            not keys
            or len(keys[-1]) < _ROWS_PER_GROUP * count_distinct(keys[-1])
            or (np.diff(keys[-1]) >= 0).all()
        ):
            return None
        return np.lexsort(keys)

    def on_loop(self, op: Loop) -> Sequence[Value]:
        order = self._order(op) if only_sums(op) else None
        if order is None:
            return super().on_loop(op)
        self.fired.append(("rows are sorted by group", op.location))
        return [op.operands[0], *self.over_rows(op, order, self.all(op.operands[1:]))]
