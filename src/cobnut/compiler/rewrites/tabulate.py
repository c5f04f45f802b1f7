"""Work inside loops that depends on data alone is done once, and looked up from then on."""

from collections.abc import Sequence

from cobnut.compiler.ir.analysis import steps_to
from cobnut.compiler.ir.nodes import BOOL, Block, Op, Value, constant
from cobnut.compiler.ir.operations import Load
from cobnut.compiler.ir.primitives import Apply
from cobnut.compiler.passes.data_values import grid_size, look_up
from cobnut.compiler.rewrites.rewrite import Fired, Rewrite

_SMALL_TABLE = 1 << 16  # elements that may be stored whatever the size of the data
_COSTLY = 20  # from this cost on, a table may be much larger than the data that it comes from


class Tabulate(Rewrite):
    def __init__(self, function: Block, fired: Fired) -> None:
        super().__init__(function, fired)
        self.wanted = set(self.data.frontier(function))

    def rewrite(self, op: Op) -> Sequence[Value]:
        value = op.results[0] if op.results else None
        if value is None or value not in self.wanted or not (axes := self.data.axes(value)):
            return super().rewrite(op)
        steps = steps_to(value)
        sources = [op.buffer.data.size for op in steps if isinstance(op, Load) and op.buffer.data is not None]
        cost = sum(step.kind.cost for step in steps if isinstance(step, Apply) and not step.result.affine)
        room = _SMALL_TABLE + max(sources, default=0) * 2
        fits = grid_size(axes) <= (room * 64 if cost >= _COSTLY else room)
        saves = cost + len(sources) > 1 if sources else cost > 3
        if not (value.type == BOOL or (fits and saves)):
            return super().rewrite(op)
        table = self.data.evaluate(value, axes)
        if value.type == BOOL and table.all() == table.any():
            return [constant(table.any())]
        if not (fits and saves):
            return super().rewrite(op)
        self.fired.append(("work on data alone is done once", op.location))
        return [look_up(table, self.all(axes))]
