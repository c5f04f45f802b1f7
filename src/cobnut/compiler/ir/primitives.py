"""The pure scalar operations. None traps, so any of them may be computed ahead of its branch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# How a primitive's operands are converted, and what it gives.
REAL = "real"  # floats to a float
NUMBER = "number"  # both to int or float, giving the same
COMPARE = "compare"  # both to int or float, giving a bool
BITS = "bits"  # bools to a bool, or else ints to an int
SELECT = "select"  # a bool, then two values of one type
CONVERT = "convert"  # anything to the type in `CONVERSIONS`


class Primitive(NamedTuple):
    typing: str
    evaluate: Callable[..., Any]  # on NumPy scalars and arrays alike
    cost: int = 1  # rough cycles per element
    symbol: str | None = None  # the C function that computes it, if the back end has no rule


def _expit(x: Any) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x >= 0, 1.0, small) / (1 + small)


def _to_int(x: Any) -> Any:
    return np.clip(np.nan_to_num(x), -(2.0**63), 2.0**63 - 1024).astype(np.int64)


def _shift(direction: Callable[..., Any]) -> Callable[..., Any]:
    return lambda word, bits: direction(word.view(np.uint64), bits.view(np.uint64)).view(np.int64)


CONVERSIONS = {"to_float": "float", "to_int": "int", "float_bits": "int", "from_bits": "float"}
COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor", "eq", "ne", "maximum", "minimum"})

_LIBM = {
    "exp": np.exp, "expm1": np.expm1, "log": np.log, "log1p": np.log1p, "cbrt": np.cbrt,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh, "asinh": np.arcsinh, "acosh": np.arccosh,
    "atanh": np.arctanh, "atan2": np.arctan2, "hypot": np.hypot, "pow": np.power, "fmod": np.fmod,
    "log2": np.log2, "log10": np.log10,
}  # fmt: skip

PRIMITIVES: dict[str, Primitive] = {
    "add": Primitive(NUMBER, np.add),
    "sub": Primitive(NUMBER, np.subtract),
    "mul": Primitive(NUMBER, np.multiply),
    "neg": Primitive(NUMBER, np.negative),
    "abs": Primitive(NUMBER, np.abs),
    "maximum": Primitive(NUMBER, np.maximum),
    "minimum": Primitive(NUMBER, np.minimum),
    "floordiv": Primitive(NUMBER, np.floor_divide, 10),
    "mod": Primitive(NUMBER, np.mod, 10),
    "div": Primitive(REAL, np.true_divide, 4),
    "sqrt": Primitive(REAL, np.sqrt, 6),
    "floor": Primitive(REAL, np.floor),
    "ceil": Primitive(REAL, np.ceil),
    "trunc": Primitive(REAL, np.trunc),
    "rint": Primitive(REAL, np.rint),
    "copysign": Primitive(REAL, np.copysign),
    "softplus": Primitive(REAL, lambda x: np.logaddexp(0.0, x), 40),
    "logaddexp": Primitive(REAL, np.logaddexp, 44),
    "decay": Primitive(REAL, lambda x: np.exp(-x), 16),  # exp(-x), for x that is not negative
    "expit": Primitive(REAL, _expit, 24),
    # A product that is zero when its first factor is, even against NaN: how a derivative
    # passes through a branch not taken.
    "scale": Primitive(REAL, lambda a, b: np.where(a == 0, 0.0, a * b), 2),
    # The steps of a sum of logs, which the back end turns into the log of a product.
    "add_log": Primitive(REAL, lambda total, x: total + np.log(x), 4),
    "add_log1p": Primitive(REAL, lambda total, x: total + np.log1p(x), 4),
    "stop_gradient": Primitive(REAL, lambda x: x, 0),
    "watched": Primitive(REAL, lambda x: x, 0),  # a mark that `passes/modes.py` takes off again
    "lt": Primitive(COMPARE, np.less),
    "le": Primitive(COMPARE, np.less_equal),
    "eq": Primitive(COMPARE, np.equal),
    "ne": Primitive(COMPARE, np.not_equal),
    "and": Primitive(BITS, np.bitwise_and),
    "or": Primitive(BITS, np.bitwise_or),
    "xor": Primitive(BITS, np.bitwise_xor),
    "not": Primitive(BITS, np.invert),
    "shift_left": Primitive(BITS, _shift(np.left_shift)),
    "shift_right": Primitive(BITS, _shift(np.right_shift)),
    "select": Primitive(SELECT, np.where),
    "to_float": Primitive(CONVERT, lambda x: x.astype(np.float64)),
    "to_int": Primitive(CONVERT, _to_int),
    "float_bits": Primitive(CONVERT, lambda x: x.view(np.int64), 0),
    "from_bits": Primitive(CONVERT, lambda x: x.view(np.float64), 0),
    **{name: Primitive(REAL, function, 20, name) for name, function in _LIBM.items()},
}
