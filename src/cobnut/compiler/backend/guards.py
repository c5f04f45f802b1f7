"""Choices that matter only at a NaN, such as those by which a derivative's zero wins over an infinity.

One iteration at a time, a branch that is never taken costs far less than a choice on the way to each result.
"""

import math
from collections.abc import Callable, Sequence

from cobnut.compiler.backend.assembly import Assembler, Operand
from cobnut.compiler.ir.primitives import EQ, SCALE, SELECT, Apply


def as_branch(
    asm: Assembler, op: Apply, operands: Sequence[Operand], in_full: Callable[[], Operand]
) -> list[Operand] | None:
    """The operation's result, if it is such a choice."""
    if op.kind is SELECT and math.isnan(op.operands[1].constant or 0):
        return asm.either(operands[0], lambda: [operands[1]], lambda: [operands[2]], rare=True)
    if op.kind is not SCALE and not _guards_a_factor(op):
        return None
    product = asm.binary("fmul", *operands) if op.kind is SCALE else operands[2]
    return asm.either(
        asm.binary("fcmp uno", product, product), lambda: [in_full()], lambda: [product], rare=True
    )


def _guards_a_factor(op: Apply) -> bool:
    """Whether it is `0 if b == 0 else scale(a, b)`."""
    if op.kind is not SELECT or op.operands[1].constant != 0:
        return False
    compared, factors = op.operands[0].made_by(EQ), op.operands[2].made_by(SCALE)
    return bool(compared and factors and compared[1].constant == 0 and compared[0] is factors[1])
