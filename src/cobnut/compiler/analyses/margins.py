"""How far inside its walls a point is, as a function that can be differentiated.

Each truth value gets a margin, which is negative only if it is false: `a < b` has `b - a`, `and` takes the
lesser of two margins and `or` the greater. The function's margin is the least of those of its walls.
"""

from collections.abc import Sequence

from cobnut.compiler.errors import FailureKind
from cobnut.compiler.ir import traits
from cobnut.compiler.ir.builder import Builder
from cobnut.compiler.ir.emit import apply, select
from cobnut.compiler.ir.nodes import BOOL, FLOAT, MAX_SIZE, Block, Op, Value
from cobnut.compiler.ir.operations import Call, Check, Custom, Foreign, If, Loop, NativeCallback, Persistent
from cobnut.compiler.ir.primitives import AND, NOT, OR, SELECT, Apply
from cobnut.compiler.passes.pipeline import optimise
from cobnut.compiler.passes.rewriter import Rewriter, copy_param

# The margin of what is true without being a smooth inequality, and so of a function with no such wall.
FAR = 1e200
# Only a margin's roots and directions matter. Magnified so, it can go through a change of coordinates that
# is made for densities: the log of the Jacobian is lost in rounding.
_MAGNIFIED = 2.0**200


def margin_of(function: Block) -> Block:
    """It runs beyond the walls too. So it leaves out those behind code that might fail or hang there."""
    ops: list[Op] = []
    for op in function.ops:
        if any(map(_is_unsafe, [op, *(inner for block in op.blocks for inner in block.walk())])):
            break
        ops.append(op)
    with Builder() as builder:
        parameters = {param: copy_param(builder.root, param) for param in function.params}
        least = builder.alloc(FLOAT, [1])
        builder.store(least, [0], FAR)
        _Margins(parameters, least).emit(ops)
        builder.root.yields = [builder.load(least, [0]) * _MAGNIFIED]
    return optimise(builder.root)


def _is_unsafe(op: Op) -> bool:
    is_endless = isinstance(op, Loop) and op.operands[0].high > MAX_SIZE
    return is_endless or isinstance(op, (Call, Custom, Foreign, NativeCallback, Persistent))


def _is_about_floats(truth: Value) -> bool:
    if not isinstance(op := truth.op, Apply):
        return False
    if op.has(traits.COMPARES):
        return op.operands[0].type == FLOAT
    return all(operand.type == BOOL and _is_about_floats(operand) for operand in op.operands)


def _choice(condition: Value, then: Value, otherwise: Value) -> Value:
    return apply("maximum", apply("minimum", condition, then), apply("minimum", -condition, otherwise))


def _truths(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if value.type == BOOL]


class _Margins(Rewriter):
    def __init__(self, mapping: dict[Value, Value], least: Value) -> None:
        super().__init__(mapping)
        self.least = least
        self.margins: dict[Value, Value] = {}

    def margin(self, truth: Value) -> Value:
        return self.margins[truth] if truth in self.margins else select(self[truth], FAR, -FAR)

    def clobbers(self, old: Block) -> set[Value] | None:
        return {self.least, *(super().clobbers(old) or ())}

    def on_primitive(self, op: Apply) -> Sequence[Value]:
        if op.kind.name in ("lt", "le") and op.operands[0].type == FLOAT:
            # A comparison with the largest float only asks whether a value is finite.
            if all(abs(operand.constant or 0) < FAR for operand in op.operands):
                self.margins[op.result] = self[op.operands[1]] - self[op.operands[0]]
        elif op.result.type == BOOL and any(operand in self.margins for operand in op.operands):
            given = [self.margin(operand) for operand in op.operands]
            if op.kind in (AND, OR):
                self.margins[op.result] = apply("minimum" if op.kind is AND else "maximum", *given)
            elif op.kind in (NOT, SELECT):
                self.margins[op.result] = -given[0] if op.kind is NOT else _choice(*given)
        return super().on_primitive(op)

    def on_check(self, op: Check) -> Sequence[Value]:
        holds = op.operands[0]
        if op.failure.kind is FailureKind.WALL:
            if holds in self.margins:
                margin, least = self.margins[holds], self.builder.load(self.least, [0])
                self.builder.store(self.least, [0], select((margin < least) & (margin > -FAR), margin, least))
        elif not _is_about_floats(holds):  # the others keep indices within their arrays
            super().on_check(op)
        return ()

    def _of_arm(self, arm: Value, taken: Value) -> Value:
        """An arm that was not run counts as the one that was, or as its opposite if that is a constant."""
        if arm.constant is not None:
            return self.margin(arm)
        return self.margin(taken) if taken.constant is None else -self.margin(taken)

    def on_if(self, op: If) -> Sequence[Value]:
        blocks = [Block(self.builder.block) for _ in op.blocks]
        for old, new in zip(op.blocks, blocks, strict=True):
            with self.builder.inside(new):
                new.yields = self.branch_body(old)
                for result in _truths(op.results):
                    taken = old.yields[op.results.index(result)]
                    new.yields += [self._of_arm(arm, taken) for arm in op.arms(result)]
        results = self.builder.branch(self[op.operands[0]], *blocks)
        arms = iter(results[len(op.results) :])
        for result in _truths(op.results):
            self.margins[result] = _choice(self.margin(op.operands[0]), next(arms), next(arms))
        return results[: len(op.results)]

    def on_loop(self, op: Loop) -> Sequence[Value]:
        trips, *initial = self.all(op.operands)
        initial += map(self.margin, _truths(op.operands))
        count = len(op.results)
        with self.builder.inside(self.open_loop(op.body, trips, initial)) as body:
            self.margins.update(zip(_truths(op.body.params), body.params[count:], strict=True))
            body.yields = self.inline(op.body, body.params[:count])
            body.yields += map(self.margin, _truths(op.body.yields[1:]))
        results = self.builder.loop(body, initial)
        self.margins.update(zip(_truths(op.results), results[count:], strict=True))
        return results[:count]
