"""Operators, NumPy's ufuncs and `math`: each is a function of scalars, mapped over arrays."""

import functools
import math
from collections.abc import Callable

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import Overload, overload, register, substitute
from cobnut.compiler.frontend.state.signals import Raised
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import NUMBERS, Scalar, Size, as_array, describe
from cobnut.compiler.frontend.values.broadcasting import map_elements
from cobnut.compiler.frontend.values.indexing import nonzero
from cobnut.compiler.ir.builder import current
from cobnut.compiler.ir.emit import apply, fold, require, select
from cobnut.compiler.ir.integers import UNBOUNDED
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, INT_MIN, Value, common_type
from cobnut.library.arguments import element_type, function_and_method, items_of, known, only_default
from cobnut.library.python import python_errors
from cobnut.library.signatures import Computed, DType, Operand

OnScalars = Callable[..., Value]


def _primitive(name: str, arity: int = 1) -> OnScalars:
    return (lambda x: apply(name, x)) if arity == 1 else (lambda x, y: apply(name, x, y))


def real(x: Scalar) -> Value:
    return current().convert(x, FLOAT)


def truthy(x: Scalar) -> Value:
    return current().convert(x, BOOL)


def is_nan(x: Value) -> Value:
    return apply("ne", x, x)


def is_finite(x: Value) -> Value:
    return abs(real(x)) < math.inf


def clamped(position: Value, last: Size) -> Value:
    return apply("minimum", apply("maximum", position, 0), last)


def _rounding(name: str) -> OnScalars:
    return lambda x: apply(name, x) if x.type == FLOAT else x


def _on_bools(logical: str, otherwise: str) -> OnScalars:
    return lambda x, y: apply(logical if x.type == y.type == BOOL else otherwise, x, y)


def _require_no_overflow(estimate: Value) -> None:
    problem = "this integer needs more than 64 bits; compute it as a float"
    with tracer().guarded_by(()):
        require(abs(estimate) < 2.0**63, OverflowError, problem)


def _power(base: Value, exponent: Value) -> Value:
    if FLOAT in (base.type, exponent.type):
        return base**exponent
    base, exponent = base + 0, exponent + 0
    if INT_MIN < exponent.low < 0 or exponent.high < 0:
        return base**exponent  # a float, as in Python
    require(exponent >= 0, ValueError, "an integer to a negative integer power; make the base a float")
    if exponent.integer is not None and exponent.integer <= 4:
        result = math.prod([base] * exponent.integer)
    else:  # past 64 factors, only the powers of -1, 0 and 1 fit
        factors = select(exponent > 65, 64 + exponent % 2, exponent)
        result = fold(factors, lambda _, product: [product * base], [1])[0]
    if isinstance(result, Value) and (result.low, result.high) == UNBOUNDED:
        _require_no_overflow(base**exponent)
    return current().convert(result, INT)


def _sign(x: Value) -> Value:
    return select(x > 0, 1, select(x < 0, -1, apply("stop_gradient", x) if x.type == FLOAT else 0))


def _shift_right(word: Value, bits: Value) -> Value:
    return select(word < 0, ~apply("shift_right", ~word, bits), apply("shift_right", word, bits))


def _skipping_nan(name: str) -> OnScalars:
    return lambda x, y: select(is_nan(x), y, select(is_nan(y), x, apply(name, x, y)))


def _fmod(x: Value, y: Value) -> Value:
    return apply("fmod", x, y) if FLOAT in (x.type, y.type) else _sign(x) * (abs(x) % abs(y))


def _sinc(x: Value) -> Value:
    angle = math.pi * x
    return select(abs(angle) < 1e-4, 1 - angle * angle / 6, apply("sin", angle) / angle)


_WITH_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_SAME_NAME = ("exp", "expm1", "log2", "log10", "log1p", "sqrt", "cbrt", *_WITH_INVERSES)

# NumPy's name for each function of scalars.
UFUNCS: dict[str, OnScalars] = {
    **{name: _primitive(name) for name in (*_SAME_NAME, "log")},
    **{f"arc{name}": _primitive(f"a{name}") for name in _WITH_INVERSES},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    "rint": _primitive("rint"),
    "fix": _rounding("trunc"),
    "add": _on_bools("or", "add"),
    "subtract": _primitive("sub", 2),
    "multiply": _on_bools("and", "mul"),
    "divide": _primitive("div", 2),
    "floor_divide": _primitive("floordiv", 2),
    "remainder": _primitive("mod", 2),
    "fmod": _fmod,
    "power": _power,
    "float_power": _primitive("pow", 2),
    "negative": _primitive("neg"),
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "absolute": lambda x: x if x.type == BOOL else abs(x),
    "fabs": lambda x: abs(real(x)),
    "sign": _sign,
    "signbit": lambda x: apply("copysign", 1.0, x) < 0,
    "copysign": _primitive("copysign", 2),
    "heaviside": lambda x, at_zero: select(apply("eq", x, 0), real(at_zero), apply("maximum", _sign(x), 0.0)),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x if x.type == FLOAT else select(apply("eq", abs(x), 1), x, 0),
    "exp2": lambda x: 2.0**x,
    "hypot": _primitive("hypot", 2),
    "arctan2": _primitive("atan2", 2),
    "logaddexp": _primitive("logaddexp", 2),
    "logaddexp2": lambda x, y: apply("logaddexp", x * math.log(2), y * math.log(2)) / math.log(2),
    "sinc": _sinc,
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "maximum": _on_bools("or", "maximum"),
    "minimum": _on_bools("and", "minimum"),
    "fmax": _skipping_nan("maximum"),
    "fmin": _skipping_nan("minimum"),
    "less": _primitive("lt", 2),
    "less_equal": _primitive("le", 2),
    "greater": lambda x, y: x > y,
    "greater_equal": lambda x, y: x >= y,
    "equal": _primitive("eq", 2),
    "not_equal": _primitive("ne", 2),
    "isnan": is_nan,
    "isfinite": is_finite,
    "isinf": lambda x: apply("eq", abs(real(x)), math.inf),
    "isposinf": lambda x: apply("eq", x, math.inf),
    "isneginf": lambda x: apply("eq", x, -math.inf),
    "logical_and": lambda x, y: truthy(x) & truthy(y),
    "logical_or": lambda x, y: truthy(x) | truthy(y),
    "logical_xor": lambda x, y: apply("xor", truthy(x), truthy(y)),
    "logical_not": lambda x: ~truthy(x),
    "bitwise_and": _primitive("and", 2),
    "bitwise_or": _primitive("or", 2),
    "bitwise_xor": _primitive("xor", 2),
    "invert": _primitive("not"),
    "left_shift": lambda x, y: apply("shift_left", x + 0, y + 0),
    "right_shift": lambda x, y: _shift_right(x + 0, y + 0),
}

OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "power", "neg": "negative", "pos": "positive", "abs": "absolute", "lt": "less",
    "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "invert": "invert",
    "lshift": "left_shift", "rshift": "right_shift",
}  # fmt: skip
_BITWISE = ("and", "or", "xor", "invert", "lshift", "rshift")


def _multiply_scalars(x: Value, y: Value) -> Value:
    product = UFUNCS["multiply"](x, y)
    if product.type == INT and (product.low, product.high) == UNBOUNDED:
        _require_no_overflow(real(x) * y)
    return product


def _dividing_counts(name: str, x: Value, y: Value) -> Value:
    """x may be a factorial that has lost its last digits, as in n! // (k! * (n - k)!)."""
    is_exact = (abs(x) < 2.0**51) | ~is_finite(x)
    if name == "mod":
        with tracer().guarded_by(()):
            require(is_exact, OverflowError, "this integer is too large for an exact remainder")
        return apply(name, x, y)
    nearest = apply("rint", x / y)
    return select(~is_exact & (abs(x / y - nearest) <= 1e-14 * abs(nearest)), nearest, apply(name, x, y))


def _dividing(name: str) -> OnScalars:
    def divide(x: Value, y: Value) -> Value:
        if FLOAT not in (x.type, y.type):
            require(apply("ne", y, 0), ZeroDivisionError, "integer division or modulo by zero")
        elif tracer().has_float_counts:
            return _dividing_counts(name, x, y)
        return apply(name, x, y)

    return divide


# Where Python's numbers differ from NumPy's arrays.
_ON_SCALARS: dict[str, OnScalars] = {
    "add": _primitive("add", 2),
    "mul": _multiply_scalars,
    "floordiv": _dividing("floordiv"),
    "mod": _dividing("mod"),
}


def to_integer(x: Value) -> Value:
    if x.type == FLOAT:
        python_errors.check_conversion(x)
        require(abs(x) < 2.0**63, None, "an integer was made from NaN or a huge number")
    return current().convert(x, INT)


def _log(x: Value, base: Value | None = None) -> Value:
    return apply("log", x) if base is None else apply("log", x) / apply("log", base)


_AS_IN_NUMPY = (*_SAME_NAME, "exp2", "fabs", "copysign", "radians", "degrees", "isnan", "isinf", "isfinite")
MATH: dict[str, OnScalars] = {
    **{name: UFUNCS[name] for name in _AS_IN_NUMPY},
    **{f"a{name}": UFUNCS[f"arc{name}"] for name in (*_WITH_INVERSES, "tan2")},
    **{name: lambda x, name=name: to_integer(UFUNCS[name](x)) for name in ("floor", "ceil", "trunc")},
    "log": _log,
    "pow": _primitive("pow", 2),
    "fmod": _primitive("fmod", 2),
    "hypot": lambda *sides: functools.reduce(UFUNCS["hypot"], sides[1:], abs(real(sides[0]))),
}


def as_scalar(value: object) -> Value:
    array = as_array(value)
    if array.size != 1:
        raise Raised(TypeError(f"expected one number, not {describe(value)}"), tracer().location)
    return array.at([0] * array.ndim)


def mapped(function: OnScalars) -> Callable[..., Computed]:
    """The function over arrays, with a ufunc's signature."""
    arity = function.__code__.co_argcount

    def over_arrays(*operands: Operand, dtype: DType = None) -> Computed:
        if len(operands) != arity:
            raise CompileError(
                f"This takes {arity} positional arguments in compiled code.", "Give `out=` by name."
            )
        if dtype is None:
            return map_elements(function, *operands)
        type = element_type(dtype, FLOAT)
        if common_type(type, *(as_array(operand).type for operand in operands)) != type:
            raise CompileError("`dtype` can only widen the operands in compiled code.", "Use `.astype`.")
        return map_elements(function, *(astype(operand, dtype) for operand in operands))

    return over_arrays


def register_math(name: str, function: OnScalars) -> None:
    def on_scalars(*operands: Operand) -> Computed:
        scalars = [as_scalar(operand) for operand in operands]
        python_errors.check_math(name, function, scalars)
        return python_errors.as_python(function(*scalars))

    register(f"math.{name}", Overload(on_scalars))


def _operator(name: str) -> Callable[..., Computed]:
    on_arrays = UFUNCS[OPERATORS[name]]

    def operate(*operands: Operand) -> Computed:
        scalars = all(isinstance(operand, NUMBERS) for operand in operands)
        if name in _BITWISE and any(as_array(operand).type == FLOAT for operand in operands):
            hint = "Put brackets round comparisons, as in (a > 0) & (b > 0), and write powers with **."
            raise Raised(TypeError(f"bitwise operators do not take floats. {hint}"), tracer().location)
        if scalars:
            python_errors.check_operator(name, operands)
        return map_elements(_ON_SCALARS.get(name, on_arrays) if scalars else on_arrays, *operands)

    return operate


for _name, _function in UFUNCS.items():
    register(f"numpy.{_name}", Overload(mapped(_function)))
for _name, _function in MATH.items():
    register_math(_name, _function)
for _name in OPERATORS:
    register(f"operator.{_name}", Overload(_operator(_name)))
overload("builtins.abs")(_operator("abs"))
overload("builtins.pow")(lambda base, exp: _operator("pow")(base, exp))
overload("numpy.ndarray.real", "numpy.ndarray.conj", "numpy.ndarray.conjugate")(lambda a: a)
substitute("numpy.real")(lambda val: val.real if hasattr(val, "real") else np.asarray(val))


@function_and_method("astype")
def astype(x: Operand, dtype: DType, *, copy: bool = True) -> Operand:
    type = element_type(dtype, FLOAT)
    if not copy and as_array(x).type == type:
        return x
    return map_elements(lambda element: current().convert(element, type), x)


@overload("numpy.where")
def _where(condition: Operand, x: Operand = None, y: Operand = None, /) -> "Computed | tuple[Computed, ...]":
    if x is None and y is None:
        return tuple(nonzero(as_array(condition)))
    return map_elements(select, condition, x, y)


@overload("numpy.select")
def _select(condlist: Operand, choicelist: Operand, default: Operand = 0) -> Operand:
    for condition, choice in reversed(list(zip(items_of(condlist), items_of(choicelist), strict=True))):
        default = map_elements(select, condition, choice, default)
    return default


@overload("numpy.clip")
def _clip(
    a: Operand, a_min: Operand = None, a_max: Operand = None, *, min: Operand = None, max: Operand = None
) -> Computed:
    a = map_elements(UFUNCS["positive"], a)  # a copy, even with no bounds
    for name, bound in ("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max):
        a = a if bound is None else map_elements(UFUNCS[name], a, bound)
    return a


overload("numpy.ndarray.clip")(lambda a, min=None, max=None: _clip(a, min, max))


@overload("numpy.round", "numpy.around", "numpy.ndarray.round")
def round_to(a: Operand, decimals: int = 0) -> Computed:
    unit = 10.0 ** known(decimals, "decimals")

    def rounded(x: Value) -> Value:
        if x.type != FLOAT and decimals >= 0:
            return x
        return current().convert(apply("rint", x * unit) / unit, x.element)

    return map_elements(rounded, a)


@overload("numpy.nan_to_num")
def _nan_to_num(
    x: Operand, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Computed:
    only_default(copy=(copy, True))
    largest = float(np.finfo(float).max)
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf

    def finite(v: Value) -> Value:
        return select(is_finite(v), v, select(is_nan(v), nan, select(v > 0, high, low)))

    return map_elements(lambda v: finite(v) if v.type == FLOAT else v, x)
