"""The dot product of a large matrix's row is split by the types that hold its columns exactly.

The back end lays each part out on its own, so indicators and counts take one byte beside the floats.
"""

from collections.abc import Sequence

import numpy as np

from cobnut.compiler.backend.packing import LARGE, narrowest
from cobnut.compiler.ir.nodes import FLOAT, Op, Value
from cobnut.compiler.ir.operations import Loop
from cobnut.compiler.passes.data_values import grid_size
from cobnut.compiler.rewrites.repeated_rows import Rearranger, only_sums


class SplitByType(Rearranger):
    def _widths(self, loop: Op) -> np.ndarray | None:
        """The bytes that each column needs, if the loop runs along the rows of one large matrix."""
        body = loop.body
        tables = [
            v for v in self.data.frontier(body) if v.type == FLOAT and len(self.data.axes(v) or ()) == 2
        ]
        axes = (self.data.axes(tables[0]) or ()) if len(tables) == 1 else ()
        if (
            not axes
            or axes[1] is not body.params[0]
            or grid_size(axes) < LARGE
            or grid_size(axes[1:]) > grid_size(axes[:1])
        ):
            return None
        return np.array([narrowest(column).itemsize for column in self.data.evaluate(tables[0], axes).T])

    def on_loop(self, op: Loop) -> Sequence[Value]:
        widths = self._widths(op) if only_sums(op, fewest=2) else None
        if widths is None or widths.mean() > 0.85 * widths.max():
            return super().on_loop(op)
        self.fired.append(("columns are stored in the narrowest exact types", op.location))
        totals = self.all(op.operands[1:])
        for width in np.unique(widths):
            totals = self.over_rows(op, np.flatnonzero(widths == width), totals)
        return [op.operands[0], *totals]
