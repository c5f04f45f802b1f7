"""One run of a function, as a list of the scalar operations that depended on its inputs.

Loops, branches and memory leave no trace, so what reads a tape need not care how the function was written.
"""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from cobnut.compiler.autodiff.transforms import jvp
from cobnut.compiler.backend.codegen import generate
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.builder import Builder
from cobnut.compiler.ir.emit import apply, for_each, select
from cobnut.compiler.ir.nodes import FLOAT, INT, Block, BufferType, Op, Value, constant
from cobnut.compiler.ir.operations import AddAt, Custom
from cobnut.compiler.ir.primitives import (
    ADD,
    DIV,
    LOG,
    MUL,
    PRIMITIVES,
    SCALE,
    SELECT,
    SUB,
    Apply,
    Primitive,
    partial,
)
from cobnut.compiler.passes.dead_code import remove_dead_code
from cobnut.compiler.passes.rewriter import Rewriter, copy_param
from cobnut.compiler.passes.shadowing import Shadowing
from cobnut.compiler.runtime import native
from cobnut.compiler.runtime.locking import compiling
from cobnut.compiler.structure.screen import Screen

# The columns of `links`. An operand is the number of a node, or 0 if it is a constant.
FORM, SITE, LEFT, RIGHT = range(4)
LINEAR, PRODUCT, CURVED, ABSOLUTE = range(4)
# The columns of `numbers`. The last three each have one for the left operand, then one for the right.
VALUE, OPERAND, SLOPE, CURVATURE = 0, 1, 3, 5
# The sites of nodes that are added to a tape later.
ADDING, MULTIPLYING, LOGGING = range(3)

MOST_NODES = 4_000_000


class Tape(NamedTuple):
    """Nodes 1 to `dim` are the inputs. The arrays have room beyond `size`."""

    links: np.ndarray
    numbers: np.ndarray
    dim: int
    size: int
    result: int


class Recorder:
    """`sites` has the primitive at each place in the code that makes nodes."""

    def __init__(self, function: Block) -> None:
        with compiling():
            recording = _Recording(Screen(function).active)
            entry = native.Entry(generate(remove_dead_code(recording.run(function))).compiled())
        self.sites, self._entry, self._room = recording.sites, entry, 1 << 12
        self._function = entry.as_function(*[ctypes.c_int64] * 6)

    def record(self, x: np.ndarray) -> Tape | None:
        """None if the function fails there, or takes too many steps."""
        ends, x = np.zeros(2, np.int64), np.ascontiguousarray(x, float)
        while True:
            rows = 2 * (self._room + len(x))
            links, numbers = np.empty((rows, 4), np.int64), np.empty((rows, 7))
            arguments = (x.ctypes.data, ends.ctypes.data, links.ctypes.data, rows, numbers.ctypes.data, rows)
            with self._entry.borrowed_workspace() as workspace:
                status = self._function(*arguments, workspace.address)
                if status and self._entry.failure(status) == native.INTERRUPTED:
                    raise self._entry.error(status, workspace)
            size, result = ends.tolist()
            if status or size > MOST_NODES:
                return None
            if size <= self._room + len(x):
                links[: len(x) + 1], numbers[: len(x) + 1] = 0, 0.0
                numbers[1 : len(x) + 1, VALUE] = x
                return Tape(links, numbers, len(x), size, result)
            self._room = size


class _Recording(Shadowing):
    """The shadow of a float is the number of its node."""

    def __init__(self, active: set[Value]) -> None:
        super().__init__(active, {})
        self.sites: list[Primitive] = [ADD, MUL, LOG]

    def run(self, function: Block) -> Block:
        (given,) = function.params
        with Builder() as builder:
            x, self._ends = copy_param(builder.root, given), builder.root.add_param(BufferType(INT, (2,)))
            self._links = builder.root.add_param(BufferType(INT, (None, 4)))
            self._numbers = builder.root.add_param(BufferType(FLOAT, (None, 7)))
            self.shadows[given] = nodes = builder.alloc(FLOAT, builder.shape(x))
            for_each(builder.shape(x), lambda at: builder.store(nodes, at, at[0] + 1))
            builder.store(self._ends, [0], builder.size(x, 0) + 1)
            self.inline(function, [x])
            builder.store(self._ends, [1], self.shadow(function.yields[0]))
        return builder.root

    def _node(self, kind: Primitive, *operands: tuple[Value, Value]) -> tuple[Value, Value]:
        """Operands and result are each a number with its node."""
        builder, values = self.builder, [value for value, _ in operands]
        result, slopes, curvatures = apply(kind, *values), [constant(0.0)] * 2, [constant(0.0)] * 2
        moves = [node.constant != 0 for _, node in operands]
        if not any(moves):
            return result, constant(0.0)
        if kind.traits & {traits.SUMS, traits.EXTREME} or (
            kind in (MUL, DIV) and not all(moves) and moves[0]
        ):
            form = LINEAR
        else:
            form = {MUL: PRODUCT, PRIMITIVES["abs"]: ABSOLUTE}.get(kind, CURVED)
        for k in np.flatnonzero(moves).tolist():
            slopes[k] = slope_of(kind, values, k)
            if form == CURVED:
                curvatures[k] = Rewriter().inline(_second_derivative(kind, k), values)[0]
        count = builder.load(self._ends, [0])
        row = apply("minimum", count, builder.size(self._links, 0) - 1)
        left, right = (*operands, (constant(0.0), constant(0.0)))[:2]
        for column, link in enumerate((constant(form), constant(len(self.sites)), left[1], right[1])):
            builder.store(self._links, [row, column], link)
        for column, number in enumerate((result, left[0], right[0], *slopes, *curvatures)):
            builder.store(self._numbers, [row, column], number)
        builder.store(self._ends, [0], count + 1)
        self.sites.append(kind)
        return result, builder.convert(count, FLOAT)

    def on_primitive(self, op: Apply) -> Sequence[Value]:
        if op.result in self.followed:
            pairs = [(self[operand], self.shadow(operand)) for operand in op.operands]
            self.shadows[op.result] = self._shadow_of(op, pairs)
        return super().on_primitive(op)

    def _shadow_of(self, op: Apply, pairs: list[tuple[Value, Value]]) -> Value:
        """Sums and products are the only nodes in which the curvature between two operands is known."""
        if op.kind is SELECT:
            return select(pairs[0][0], pairs[1][1], pairs[2][1])
        if op.kind is DIV and self.followed.issuperset(op.operands):
            return self._node(MUL, pairs[0], self._node(DIV, (constant(1.0), constant(0.0)), pairs[1]))[1]
        if op.kind is PRIMITIVES["logaddexp"] and self.followed.issuperset(op.operands):
            excess = self._node(PRIMITIVES["softplus"], self._node(SUB, pairs[1], pairs[0]))
            return self._node(ADD, pairs[0], excess)[1]
        return self._node(MUL if op.kind is SCALE else op.kind, *pairs)[1]

    def on_add_at(self, op: Op) -> Sequence[Value]:
        if isinstance(op, AddAt) and op.buffer in self.shadows:
            index, term = self.all(op.index), op.operands[-1]
            total = (
                self.builder.load(self[op.buffer], index),
                self.builder.load(self.shadows[op.buffer], index),
            )
            node = self._node(ADD, total, (self[term], self.shadow(term)))[1]
            self.builder.store(self.shadows[op.buffer], index, node)
        return super().on_add_at(op)

    def on_custom(self, op: Custom) -> Sequence[Value]:
        return self.inline(op.body)


def slope_of(kind: Primitive, operands: Sequence[Value], position: int) -> Value:
    """Emit the derivative of a primitive by one operand."""
    use = Apply(kind, operands)
    use.results = [apply(kind, *operands)]
    return partial(use, position, lambda value: value) or constant(0.0)


@cache
def _second_derivative(kind: Primitive, position: int) -> Block:
    with Builder() as builder:
        operands = [builder.root.add_param(FLOAT) for _ in kind.partials]
        builder.root.yields = [slope_of(kind, operands, position)]
    forward = jvp(builder.root, [position], again=False)
    with Builder() as builder:
        operands = [builder.root.add_param(FLOAT) for _ in kind.partials]
        builder.root.yields = Rewriter().inline(forward, [*operands, constant(1.0)])[1:]
    return builder.root
