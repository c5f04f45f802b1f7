"""Which loops run several iterations at once, one to a vector lane.

Any loop of a nest may be the one: those inside it then run in step in all lanes. The choice is the
cheapest by a rough count of cycles.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cobnut.compiler.backend.elementary import vector_form
from cobnut.compiler.backend.packing import LARGE, narrowest
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import by_value, expected_trips, op_work, reductions, runs_to_end
from cobnut.compiler.ir.nodes import INT, Block, Op, Value, identity, is_data, static_size
from cobnut.compiler.ir.operations import Access, AddAt, Check, Load, Loop, Store
from cobnut.compiler.ir.primitives import ADD, MUL, Apply
from cobnut.compiler.ir.table import Operation
from cobnut.compiler.passes.data_values import DataValues, grid_size

_LONG_ROW, _DOT_OPERATIONS = 512, 5
_MAX_PRIVATE = 512  # elements of a buffer of which each lane may have its own copy

# Absent: the same in all lanes. An integer: that much more in each lane. None: anything.
Strides = dict[Value, int | None]


class VectorPlan(NamedTuple):
    width: int
    register_width: int
    strides: Strides
    private: list[Value]  # buffers added to at one index by all lanes
    in_runs: set[Op]  # accesses at which the lanes mostly have one index
    repacked: set[Op]  # loads of data, to be laid out in the order they are read


def stride_of(kind: Operation, strides: Sequence[int | None], factor: int | None) -> int | None:
    """The stride of an integer primitive's result. `factor` is its last operand, if a constant."""
    known = [stride for stride in strides if stride is not None]
    if len(known) == len(strides) and kind is ADD:
        return sum(known)
    if len(known) == len(strides) and kind is MUL and factor is not None:
        return known[0] * factor
    return 0 if not any(stride != 0 for stride in strides) else None


def plan_loops(function: Block, register_width: int, gathers: bool = True) -> dict[Op, VectorPlan]:
    """Without `gathers`, only innermost loops over consecutive elements are chosen."""
    return _Planner(register_width, gathers).best(function)[1]


class _Planner:
    def __init__(self, register_width: int, gathers: bool) -> None:
        self.register_width, self.gathers = register_width, gathers
        self.data = DataValues()

    def best(self, block: Block) -> tuple[float, dict[Op, VectorPlan]]:
        total = 0.0
        plans: dict[Op, VectorPlan] = {}
        for op in block.ops:
            cost: float = 0 if op.blocks else op_work(op)
            chosen: dict[Op, VectorPlan] = {}
            for inner in op.blocks:
                inner_cost, inner_plans = self.best(inner)
                cost, chosen = cost + inner_cost, chosen | inner_plans
            if isinstance(op, Loop):
                trips = expected_trips(op.operands[0])
                cost = trips * (cost + 1)
                if plan := self._plan(op, trips):
                    ending = 6 * len(op.results) + sum(6 * (static_size(b) or 0) for b in plan.private)
                    vector = -(-trips // plan.width) * self._cost(op.body, plan) + ending
                    if vector < cost:
                        cost, chosen = vector, {op: plan}
            total, plans = total + cost, plans | chosen
        return total, plans

    def _plan(self, loop: Op, trips: int) -> VectorPlan | None:
        if independent_accesses(loop) is None:
            return None
        ops, strides, accesses = list(loop.body.walk()), _strides(loop), _accesses(loop)
        if not self.gathers and any(
            isinstance(op, Loop) or (isinstance(op, Access) and _access_stride(op, strides) not in (0, 1))
            for op in ops
        ):
            return None
        private = [
            buffer
            for buffer, uses in accesses.items()
            if all(isinstance(op, AddAt) and _access_stride(op, strides) == 0 for op in uses)
            and (static_size(buffer) or _MAX_PRIVATE + 1) <= _MAX_PRIVATE
        ]
        repacked: set[Op] = {op for op in ops if isinstance(op, Load) and self._worth_repacking(op, strides)}
        # Several registers at a time hide the latency of long chains of arithmetic.
        is_long_dot = len(ops) <= _DOT_OPERATIONS and trips >= _LONG_ROW
        registers = 4 if is_long_dot or any(isinstance(op, Loop) for op in ops) else 2
        width = self.register_width * (registers if trips >= 8 * registers * self.register_width else 1)
        in_runs: set[Op] = {
            op for uses in accesses.values() for op in uses if self._is_in_runs(op, loop, strides, width)
        }
        return VectorPlan(width, self.register_width, strides, private, in_runs, repacked)

    def _is_in_runs(self, access: Access, loop: Op, strides: Strides, width: int) -> bool:
        varying = [i for i in access.index if i in strides]
        if (
            isinstance(access, Store)
            or is_data(access.operands[0])
            or len(varying) != 1
            or strides[varying[0]]
        ):
            return False
        axes = self.data.axes(varying[0])
        if axes is None or axes[-1] is not loop.body.params[0]:
            return False
        return bool(np.diff(self.data.evaluate(varying[0], axes)).astype(bool).mean() * width < 0.4)

    def _worth_repacking(self, load: Load, strides: Strides) -> bool:
        stride, table = _access_stride(load, strides), load.buffer.data
        if table is None or stride == 0:
            return False
        # A copy is aligned, which speeds long rows that stay in the cache by a tenth.
        is_wide = table.ndim == 2 and table.shape[1] >= _LONG_ROW and table.size < LARGE
        if stride in (1, -1) and not is_wide and (table.size < LARGE or narrowest(table) is table):
            return False
        axes = self.data.axes(load.result)
        return axes is not None and grid_size(axes) <= 2 * table.size + (1 << 16)

    def _cost(self, block: Block, plan: VectorPlan) -> float:
        registers, total = plan.width / self.register_width, 0.0
        for op in block.ops:
            if op.blocks:
                repeats = expected_trips(op.operands[0]) if isinstance(op, Loop) else 1
                total += 1 + repeats * sum(self._cost(inner, plan) for inner in op.blocks)
            elif isinstance(op, Access):
                stride = (
                    1
                    if op in plan.repacked or op in plan.in_runs or op.operands[0] in plan.private
                    else _access_stride(op, plan.strides)
                )
                if stride in (1, -1):
                    total += registers
                else:
                    total += 1.5 * plan.width if stride != 0 else 1 if isinstance(op, Load) else 8
            elif isinstance(op, Apply) and plan.strides.get(op.result, 0) is None:
                by_lane = op.kind.symbol and not vector_form(op.kind)
                total += op.kind.cost * (1.1 * plan.width if by_lane else registers)
            else:
                total += op_work(op)
        return total


def _propagate(block: Block, strides: Strides) -> None:
    def varies(values: Sequence[Value]) -> bool:
        return any(value in strides for value in values)

    for op in block.ops:
        if op.blocks:
            sources = [*op.operands]
            for inner in op.blocks:
                _propagate(inner, strides)
                sources += inner.yields
            if varies(sources):
                strides.update(dict.fromkeys([*op.results, *op.body.params[1:]]))
                if op.body.params[1:]:
                    _propagate(op.body, strides)
        elif op.results and varies(op.operands):
            linear = isinstance(op, Apply) and op.result.type == INT
            found = [strides.get(operand, 0) for operand in op.operands]
            strides[op.result] = (
                (stride_of(op.kind, found, op.operands[-1].integer) or None) if linear else None
            )


def _access_stride(op: Access, strides: Strides) -> int | None:
    *leading, last = [0, *(strides.get(i, 0) for i in op.index)]
    return last if all(stride == 0 for stride in leading) else None


def _strides(loop: Op) -> Strides:
    strides: Strides = {loop.body.params[0]: 1} | dict.fromkeys(loop.body.params[1:])
    _propagate(loop.body, strides)
    return strides


def _accesses(loop: Op) -> dict[Value, list[Access]]:
    return by_value(loop.body.find(Access), lambda op: [op.buffer])


def independent_accesses(loop: Op) -> dict[Value, bool] | None:
    """If iterations may overlap: for each buffer, whether two of them may add to one element."""
    body = loop.body
    if not runs_to_end(loop) or len(reductions(loop)) < len(body.params) - 1:
        return None
    if not all(op.has(traits.RUNS_IN_LANES) for op in body.walk()):
        return None
    if len({op.failure.exception for op in body.find(Check)}) > 1:
        return None  # which kind of failure comes first would depend on the order
    strides, collisions = _strides(loop), {}
    for buffer, uses in _accesses(loop).items():
        kinds, apart = {type(op) for op in uses}, _stay_apart(uses, body.params[0], strides)
        if not apart and kinds not in ({Load}, {AddAt}):
            return None
        collisions[buffer] = not apart and AddAt in kinds
    return collisions


def _stay_apart(uses: list[Access], counter: Value, strides: Strides) -> bool:
    """Whether some axis has one index throughout, which no two iterations share."""
    for along in zip(*(use.index for use in uses), strict=True):
        if len(set(map(identity, along))) == 1 and strides.get(along[0]):
            atoms = along[0].affine[0] if along[0].affine else {along[0]: 1}
            if all(atom is counter or atom.depth < counter.depth for atom in atoms):
                return True
    return False
