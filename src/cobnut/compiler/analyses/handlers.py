"""Which `except` handlers make the whole density zero, rather than one value in it."""

from collections.abc import Sequence

from cobnut.compiler.analyses.zero_density import Prover
from cobnut.compiler.errors import AS_GOOD_AS_INFINITE, Location
from cobnut.compiler.ir.nodes import Block, Op, Value, constant
from cobnut.compiler.ir.operations import Call
from cobnut.compiler.passes.rewriter import Rewriter


def fatal_handlers(function: Block, trials: Sequence[Location]) -> dict[Location, bool]:
    """In `function`, the handler at `trials[k]` runs wherever a call to the address `-1 - k` gives 1."""
    verdicts, prover = dict.fromkeys(trials, True), Prover(function, AS_GOOD_AS_INFINITE)
    for op in function.find(Call):
        if (address := op.operands[0].integer or 0) < 0:
            verdicts[trials[-1 - address]] &= prover.proves_zero(
                {op.result: 1}, op.block, op.block.ops.index(op) + 1
            )
    return verdicts


class WithoutTrials(Rewriter):
    """A copy in which no trial runs."""

    def on_call(self, op: Op) -> Sequence[Value]:
        return [constant(0)] if (op.operands[0].constant or 0) < 0 else self.copy(op)
