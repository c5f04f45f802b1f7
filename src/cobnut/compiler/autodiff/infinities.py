"""Where a finite result may be computed by way of an infinity, as in `1 / (1 + k / dose)` for a dose of zero.

The slope of zero at which the infinity ends meets infinite slopes before it, and the zero must win. That
costs time, and is wrong at an isolated point such as k / x at x = 0. So it is done only for an infinity that
may last over a whole range of the parameters: one that comes from data, from a branch or from an overflow.
"""

import math
from collections.abc import Iterable

import numpy as np

from cobnut.compiler.autodiff.activity import differentiated, flows
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.emit import apply
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value
from cobnut.compiler.ir.operations import Alloc, Custom, Load
from cobnut.compiler.ir.primitives import DIV, SELECT, SUB, Apply


def gives_way(derivative: Value, factor: Value) -> Value:
    """Whether a zero must win. A finite derivative is left alone, so that the next one sees the product."""
    return apply("eq", factor, 0.0) & ~(abs(apply("stop_gradient", derivative)) < math.inf)


class Infinities:
    """`generic` are inputs that hold parameters only. Any other may hold data."""

    def __init__(self, function: Block, active: set[Value], generic: Iterable[Value] = ()) -> None:
        self.active = active
        self.ops = list(differentiated(function))
        # Active values that may stand still over a range of the parameters, and so may be exactly zero.
        self.still = set(function.params) - set(generic)
        self.lasting: set[Value] = set()
        self.overflows: set[Value] = set()
        self._holds: dict[Value, tuple[bool, bool]] = {}
        if any(self._may_end(op, v) for op in self.ops for v in op.operands):
            self._spread()
        # The results between an overflow and its end.
        self.ended_overflows: set[Value] = set()
        for op in reversed(self.ops):
            for operand in op.operands:
                is_ended = self._may_end(op, operand) or not self.ended_overflows.isdisjoint(op.results)
                if operand in self.overflows and is_ended:
                    self.ended_overflows.add(operand)

    def ends(self, op: Op) -> bool:
        """Whether this operation may turn a lasting infinity into a number."""
        return any(self._may_end(op, v) and self._may_be_infinite(v) for v in op.operands)

    def ends_overflow(self, op: Op) -> bool:
        return any(self._may_end(op, v) and v in self.overflows for v in op.operands)

    def _may_end(self, op: Op, operand: Value) -> bool:
        if (
            not (isinstance(op, Apply) and op.kind.partials)
            or op.has(traits.KEEPS_INFINITY)
            or operand not in self.active
        ):
            return False
        return op.kind is not DIV or operand is op.operands[1]

    def _contents(self, value: Value) -> tuple[bool, bool]:
        """Whether a value that is given holds a zero, and an infinity."""
        if value not in self._holds:
            may_change, given = value.is_buffer and not value.read_only, np.asarray(value.given)
            self._holds[value] = may_change or not given.all(), bool(np.isinf(given).any())
        return self._holds[value]

    def _may_be_zero(self, value: Value) -> bool:
        if value in self.active:
            return value in self.still
        source = (value.made_by(Load.kind) or [value])[0]
        return source.given is None or self._contents(source)[0]

    def _may_be_infinite(self, value: Value) -> bool:
        if value.given is None or value.element != FLOAT:
            return value in self.lasting
        return self._contents(value)[1]

    def _spread(self) -> None:
        known = None
        while known != (known := (len(self.still), len(self.lasting))):
            for op in self.ops:
                if isinstance(op, Apply) and op.kind.partials:
                    self._through_primitive(op)
                    continue
                if isinstance(op, Alloc) and op.zeroed:
                    self.still.add(op.result)
                for source, target in flows(op):
                    if isinstance(op, Custom) or source not in self.active or source in self.still:
                        self.still.add(target)
                    if self._may_be_infinite(source):
                        self.lasting.add(target)

    def _through_primitive(self, op: Apply) -> None:
        operands = op.operands[op.kind is SELECT :]
        is_infinite = any(map(self._may_be_infinite, operands))
        if is_infinite or (op.kind.pole is not None and self._may_be_zero(operands[op.kind.pole])):
            self.lasting.add(op.result)
        if op.has(traits.OVERFLOWS) or any(v in self.overflows and v.block is op.block for v in operands):
            self.overflows.add(op.result)
        stand_still = [v not in self.active or v in self.still for v in operands]
        buffers = [load[0] for v in operands if (load := v.made_by(Load.kind))]
        if (
            is_infinite
            or (any if op.has(traits.CHOOSES) else all)(stand_still)
            or (op.has(traits.PRODUCT) and any(map(self._may_be_zero, operands)))
            or (op.kind is SUB and len(set(buffers)) < len(buffers))  # x[i] - x[j], where i is j
        ):
            self.still.add(op.result)
