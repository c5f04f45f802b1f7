"""The LLVM instructions for each primitive. Operands have one width, which may be one."""

from collections.abc import Callable

from cobnut.compiler.backend.assembly import Assembler, Operand, literal, llvm_type, suffix
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT

Lowering = Callable[..., Operand]


def _binary(instruction: str) -> Lowering:
    return lambda asm, a, b: asm.binary(instruction, a, b)


def _intrinsic(name: str) -> Lowering:
    return lambda asm, a, *rest: asm.call(a.type, a.width, f"llvm.{name}.{suffix(a.type, a.width)}", a, *rest)


def _like(asm: Assembler, model: Operand, number: float) -> Operand:
    return asm.widen(literal(number, model.type), model.width)


def _extreme(comparison: str) -> Lowering:
    def lower(asm: Assembler, a: Operand, b: Operand) -> Operand:
        chosen = asm.select(asm.binary(f"fcmp {comparison}", a, b), a, b)  # b where either is NaN
        return asm.select(asm.binary("fcmp uno", a, a), a, chosen)

    return lower


def _scale(asm: Assembler, a: Operand, b: Operand) -> Operand:
    zero = _like(asm, a, 0)
    return asm.binary("fmul contract", a, asm.select(asm.binary("fcmp oeq", a, zero), zero, b))


def _divide(asm: Assembler, a: Operand, b: Operand) -> tuple[Operand, Operand]:
    """Python's quotient and remainder. The divisors 0 and -1, on which the processor traps, go round."""
    awkward = asm.binary("icmp ule", asm.binary("add", b, 1), 1)
    divisor = asm.select(awkward, _like(asm, b, 1), b)
    quotient, remainder = asm.binary("sdiv", a, divisor), asm.binary("srem", a, divisor)
    opposite = asm.binary("icmp slt", asm.binary("xor", remainder, divisor), 0)
    adjust = asm.binary("and", opposite, asm.binary("icmp ne", remainder, 0))
    quotient = asm.binary("sub", quotient, asm.cast("zext", adjust, INT))
    remainder = asm.select(adjust, asm.binary("add", remainder, divisor), remainder)
    return asm.select(awkward, asm.binary("mul", a, b), quotient), remainder


def _shift(instruction: str) -> Lowering:
    def lower(asm: Assembler, word: Operand, bits: Operand) -> Operand:
        return asm.select(
            asm.binary("icmp ult", bits, 64), asm.binary(instruction, word, bits), _like(asm, word, 0)
        )

    return lower


def _saturate(asm: Assembler, a: Operand) -> Operand:
    return asm.call(INT, a.width, f"llvm.fptosi.sat.{suffix(INT, a.width)}.{suffix(FLOAT, a.width)}", a)


_FLOAT: dict[str, Lowering] = {
    **{name: _binary(f"f{name} contract") for name in ("add", "sub", "mul")},
    **{f"strict_{name}": _binary(f"f{name}") for name in ("add", "sub", "mul")},
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    **{name: _binary(f"fcmp o{name}") for name in ("lt", "le", "eq")},
    "ne": _binary("fcmp une"),
    "div": _binary("fdiv"),
    "neg": lambda asm, a: asm.let(FLOAT, a.width, f"fneg {llvm_type(FLOAT, a.width)} {a.text}"),
    "abs": _intrinsic("fabs"),
    "maximum": _extreme("ogt"),
    "minimum": _extreme("olt"),
    "scale": _scale,
    "stop_gradient": lambda asm, a: a,
    "to_int": _saturate,
    "float_bits": lambda asm, a: asm.cast("bitcast", a, INT),
}
_BITS: dict[str, Lowering] = {
    **{name: _binary(name) for name in ("and", "or", "xor")},
    "not": lambda asm, a: asm.binary("xor", a, _like(asm, a, -1)),
}
_INT: dict[str, Lowering] = {
    **_BITS,
    **{name: _binary(name) for name in ("add", "sub", "mul")},
    **{name: _binary(f"icmp s{name}") for name in ("lt", "le")},
    **{name: _binary(f"icmp {name}") for name in ("eq", "ne")},
    "abs": lambda asm, a: _intrinsic("abs")(asm, a, literal(False, BOOL)),
    "maximum": _intrinsic("smax"),
    "minimum": _intrinsic("smin"),
    "floordiv": lambda asm, a, b: _divide(asm, a, b)[0],
    "mod": lambda asm, a, b: _divide(asm, a, b)[1],
    "shift_left": _shift("shl"),
    "shift_right": _shift("lshr"),
    "to_float": lambda asm, a: asm.cast("sitofp", a, FLOAT),
    "from_bits": lambda asm, a: asm.cast("bitcast", a, FLOAT),
}
_BOOL: dict[str, Lowering] = {
    **_BITS,
    "select": lambda asm, condition, a, b: asm.select(condition, a, b),
    "to_int": lambda asm, a: asm.cast("zext", a, INT),
    "to_float": lambda asm, a: asm.select(a, *(asm.widen(literal(n, FLOAT), a.width) for n in (1, 0))),
}

# By the type of the first operand.
INSTRUCTIONS: dict[str, dict[str, Lowering]] = {FLOAT: _FLOAT, INT: _INT, BOOL: _BOOL}
