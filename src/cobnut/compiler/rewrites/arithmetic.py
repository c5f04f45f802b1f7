"""Cheaper arithmetic for a function that will not be differentiated again."""

from collections import Counter
from collections.abc import Sequence

from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import expected_trips, used_in, users
from cobnut.compiler.ir.builder import appending_to, inserting_before
from cobnut.compiler.ir.emit import apply, select
from cobnut.compiler.ir.nodes import FLOAT, Block, Op, Value, constant
from cobnut.compiler.ir.operations import Loop
from cobnut.compiler.ir.primitives import DIV, LOG, LOG1P, PRIMITIVES, STOP_GRADIENT, TO_FLOAT, Apply
from cobnut.compiler.ir.rules import expit, exponent_of, logaddexp, softplus
from cobnut.compiler.passes.rewriter import Rewriter
from cobnut.compiler.passes.ties import Ties
from cobnut.compiler.rewrites.rewrite import Fired
from cobnut.compiler.rewrites.terms import Context, Extractor, float_sums

_FEWEST_LOGS = 16
_LIFT = 2.0**64  # takes a subnormal divisor to where its reciprocal does not overflow


def share_work(function: Block) -> Block:
    """A value and its derivative share one `exp`, and a loop divides once by what does not change."""
    return _Sharer(function).run(function)


class _Sharer(Rewriter):
    def __init__(self, function: Block) -> None:
        super().__init__()
        self.users, self.ties = users(function), Ties(function)

    def on_softplus(self, op: Op) -> Sequence[Value]:
        return [softplus(self[op.operands[0]])]

    def on_logaddexp(self, op: Op) -> Sequence[Value]:
        return [logaddexp(*self.all(op.operands))]

    def on_expit(self, op: Op) -> Sequence[Value]:
        return [expit(self[op.operands[0]])]

    def on_pow(self, op: Apply) -> Sequence[Value]:
        """`10 ** x` is an `exp`, unless it may matter that `10 ** 2` is exactly 100."""
        (power,) = self.on_primitive(op)
        twins = self.ties.twins.get(op, {op})
        in_loop = any(block.repeats for twin in twins for block in twin.block.ancestors())
        is_exact = op.result in (self.ties.rounded if in_loop else self.ties.decisive)
        if is_exact or op.operands[1].made_by(TO_FLOAT) or not (exponent := exponent_of(power)):
            return [power]
        return [apply("exp", exponent)]

    def on_div(self, op: Op) -> Sequence[Value]:
        top, bottom = self.all(op.operands)
        forgiven = op.result not in self.ties.decisive and all(
            user.has(traits.FORGIVES) for user in self.users[op.result]
        )
        shared = (
            sum(u.kind is DIV and u.operands[1] is op.operands[1] for u in self.users[op.operands[1]]) > 1
        )
        hoists = self.builder.home([bottom]).depth < self.builder.home([top, bottom]).depth
        if not forgiven or top.constant is not None or not (hoists or shared):
            return [top / bottom]
        lift = select(abs(bottom) < 2.0**-1022, _LIFT, 1.0)
        return [top * lift * (1 / (bottom * lift))]


def multiply_before_logs(function: Block, fired: Fired) -> Block:
    """Changes the function in place: logs that a loop only sums get an accumulator of their own."""
    uses = Counter(used_in(function))
    for loop in function.find(Loop):
        for position, _ in list(float_sums(loop)) if expected_trips(loop.operands[0]) >= _FEWEST_LOGS else ():
            if logs := _take_logs(loop, position, uses):
                fired.append(("a sum of logs is the log of a product", loop.location))
                _accumulate(loop, position, logs)
    return function


def _take_logs(loop: Op, position: int, uses: Counter[Value]) -> list[tuple[Op, Context]]:
    body, logs = loop.body, []

    def take(value: Value, context: Context) -> bool:
        op = value.op
        if op is None or op.kind not in (LOG, LOG1P) or op.block is not body or uses[value] > 1:
            return False
        logs.append((op, context))
        return True

    Extractor(uses, lambda value: not body.defines(value), take, nests=False).from_sum(
        loop, position, Context((loop,))
    )
    return logs


def _accumulate(loop: Op, position: int, logs: list[tuple[Op, Context]]) -> None:
    body, old = loop.body, loop.results[position]
    loop.results[position] = total = Value(FLOAT, loop.block, loop)
    # The code that follows holds the old result, which becomes a copy of the new total.
    old.op = following = Apply(STOP_GRADIENT, []).within(loop.block)
    following.results.append(old)
    loop.block.ops.insert(loop.block.ops.index(loop) + 1, following)
    for log, context in logs:
        with appending_to(body) as builder:
            builder.location = log.location
            body.yields.append(
                builder.pure(
                    PRIMITIVES["add_" + log.kind.name], [body.add_param(FLOAT), *log.operands], FLOAT
                )
            )
        loop.operands.append(constant(0.0))
        with inserting_before(following):
            term = loop.add_result(FLOAT) * float(context.sign)
            for factor, power in context.factors:
                term = term * factor if power == 1 else term / factor
            for condition, truth in context.conditions:
                term = select(condition, *((term, 0.0) if truth else (0.0, term)))
            total += select(loop.operands[0] > 0, term, 0.0)  # with no rows, a factor may well be 0 / 0
    following.operands.append(total)
