"""Operators, ufuncs and `cmath` on complex numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.registry import ON_COMPLEX, Overload, overload, substitute
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays, complexes
from cobnut.compiler.frontend.values.arrays import Array, Complex, as_array
from cobnut.compiler.frontend.values.broadcasting import map_elements
from cobnut.compiler.frontend.values.complexes import is_complex, is_complex_type
from cobnut.compiler.ir.emit import apply, without_gradient
from cobnut.compiler.ir.nodes import FLOAT, Value, constant
from cobnut.compiler.runtime.intrinsics import stop_gradient
from cobnut.library.complexes import scalars
from cobnut.library.complexes.scalars import FUNCTIONS, Pair
from cobnut.library.numpy.elementwise import OPERATORS, as_scalar, real
from cobnut.library.python.python_errors import as_python, raise_if
from cobnut.library.signatures import Computed, Numeric, Operand

_CUT = "sqrt power log log2 log10 log1p arcsin arccos arccosh arctanh"
_WITH_CUTS = [FUNCTIONS[name] for name in _CUT.split()]
OnPairs = Callable[..., Pair | Value]


def takes_complex(*names: str) -> None:
    """These entries are right for complex numbers as they are written."""
    ON_COMPLEX.update(dict.fromkeys(names, calls.use_as_it_is))


def on_complex(*names: str, interpreted: bool = True) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The decorated function takes the place of the named entries where an argument is complex."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        own = Overload(function, interpreted)
        ON_COMPLEX.update(dict.fromkeys(names, lambda _, *rest: calls.use_as_it_is(own, *rest)))
        return function

    return decorate


def mapped(function: OnPairs, *operands: object) -> Complex | Computed:
    planes = [part for z in operands for part in (complexes.parts(z) if is_complex(z) else (z, 0.0))]
    is_pair = []

    def plane(position: int) -> Computed:
        def element(*numbers: Value) -> Value:
            result = function(
                *(Pair(real(x), real(y)) for x, y in zip(numbers[::2], numbers[1::2], strict=True))
            )
            is_pair.append(isinstance(result, Pair))
            return result[position] if isinstance(result, Pair) else result

        return map_elements(element, *planes)

    first = plane(0)
    return Complex(first, plane(1)) if any(is_pair) else first


def _power(base: object, exponent: object) -> Complex | Computed:
    if is_complex(exponent) or as_array(exponent).type == FLOAT or isinstance(exponent, (int, np.integer)):
        return mapped(scalars.power, base, exponent)

    def plane(position: int) -> Computed:
        return map_elements(
            lambda x, y, n: scalars.counted_power(Pair(real(x), real(y)), n + 0)[position],
            *complexes.parts(base),
            exponent,
        )

    return Complex(plane(0), plane(1))


def ufunc_rule(function: OnPairs) -> Callable[..., Complex | Computed]:
    def rule(
        entry: Overload, name: str, args: Sequence[object], kwargs: dict[str, object]
    ) -> Complex | Computed:
        is_plain = all(key == "dtype" and is_complex_type(value) for key, value in kwargs.items())
        if not is_plain or len(args) != function.__code__.co_argcount:
            raise complexes.unsupported(name)
        is_whole = function is scalars.power and not is_complex(args[1]) and as_array(args[1]).type != FLOAT
        if tracer().has_spectrum and function in _WITH_CUTS and not is_whole:
            raise complexes.unsupported(name)  # of a real number, it may be NaN
        return _power(*args) if function is scalars.power else mapped(function, *args)

    return rule


_ALIASES = {f"operator.{name}": ufunc for name, ufunc in OPERATORS.items() if ufunc in FUNCTIONS}
_ALIASES |= {"builtins.abs": "absolute", "builtins.pow": "power"}
_ALIASES |= dict.fromkeys(("numpy.ndarray.conj", "numpy.ndarray.conjugate"), "conjugate")
for _name, _ufunc in ({f"numpy.{name}": name for name in FUNCTIONS} | _ALIASES).items():
    ON_COMPLEX[_name] = ufunc_rule(FUNCTIONS[_ufunc])


@overload("numpy.imag", "numpy.ndarray.imag")
def _imag(val: Operand) -> Operand:
    if not is_complex(val):
        return map_elements(lambda x: constant(0, x.element), val)
    return _plane(val, 1)


def _plane(val: object, position: int) -> Operand:
    part = complexes.parts(val)[position]
    return part if isinstance(part, (Value, Array)) else calls.call(np.asarray, part)


on_complex("numpy.real", interpreted=False)(lambda val: _plane(val, 0))


@overload("numpy.angle")
def _angle(z: Operand, deg: bool = False) -> object:
    return mapped(lambda w: scalars.angle(w) * (180 / math.pi if deg else 1.0), z)


substitute("numpy.iscomplex")(lambda x: np.imag(x) != 0)
substitute("numpy.isreal")(lambda x: np.imag(x) == 0)
overload("numpy.isrealobj")(lambda x: not is_complex(x))
on_complex("numpy.iscomplexobj", interpreted=False)(lambda x: is_complex(x))
on_complex("numpy.sinc")(lambda x: np.where(np.asarray(x) == 0, 1.0, np.sin(np.pi * x) / (np.pi * x)))
on_complex("numpy.isclose")(
    lambda a, b, rtol=1e-5, atol=1e-8: (
        np.equal(a, b) | (np.isfinite(b) & (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)))
    )
)
on_complex("numpy.allclose")(lambda a, b, rtol=1e-5, atol=1e-8: bool(np.all(np.isclose(a, b, rtol, atol))))


@substitute("numpy.unwrap")
def _unwrap(p: Numeric, *, axis: int = -1, period: float = math.tau) -> np.ndarray:
    angles = np.moveaxis(np.asarray(p, dtype=float), axis, -1)
    steps = np.diff(angles, prepend=angles[..., :1])
    turns = np.sign(steps) * np.ceil(np.abs(steps) / period - 0.5)
    return np.moveaxis(angles - period * np.cumsum(stop_gradient(turns), axis=-1), -1, axis)


def _one(z: object) -> Pair:
    return Pair(*(real(as_scalar(part)) for part in complexes.parts(z)))


@overload("builtins.complex")
def _complex(real: object = 0.0, imag: object = None) -> Complex:
    if imag is None:
        return Complex(*_one(real))
    (a, b), (c, d) = _one(real), _one(imag)
    return Complex(
        scalars.minus(a, d) if is_complex(imag) else a, scalars.plus(c, b) if is_complex(real) else c
    )


overload("numpy.complex128")(lambda value, /: calls.call(np.asarray, value, complex))
on_complex("numpy.ndarray.item", interpreted=False)(lambda a: _complex(a))
takes_complex(
    "builtins.complex", "numpy.complex128", "numpy.imag", "numpy.angle", "numpy.iscomplex", "numpy.isreal",
    "numpy.isrealobj",
)  # fmt: skip


# cmath


def _is_unit(along: Value, across: Value) -> Value:
    return apply("eq", abs(along), 1.0) & apply("eq", across, 0.0)


_POLES: dict[str, Callable[[Pair], Value]] = {
    **dict.fromkeys(("log", "log10"), scalars.is_zero),
    "atanh": lambda z: _is_unit(*z),
    "atan": lambda z: _is_unit(z.imag, z.real),
}
_MAY_OVERFLOW = ("exp", "sin", "cos", "sinh", "cosh")


def _of_cmath(name: str, function: OnPairs) -> Callable[[object], Complex | Value]:
    def overflows(z: Pair) -> Value:
        result = function(Pair(*map(without_gradient, z)))
        assert isinstance(result, Pair)
        return scalars.is_infinite(result) & ~scalars.is_infinite(z)

    def on_number(z: object, /) -> Complex | Value:
        if name in _POLES:
            raise_if(ValueError, _POLES[name], _one(z))
        if name in _MAY_OVERFLOW:
            raise_if(OverflowError, overflows, _one(z))
        result = function(_one(z))
        return Complex(*result) if isinstance(result, Pair) else as_python(result)

    return on_number


_log = _of_cmath("log", scalars.log)
_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
CMATH: dict[str, Callable[..., object]] = {
    **{
        name: _of_cmath(name, FUNCTIONS[name])
        for name in (*_CIRCULAR, "exp", "log10", "sqrt", "isnan", "isinf", "isfinite")
    },
    **{f"a{name}": _of_cmath(f"a{name}", FUNCTIONS[f"arc{name}"]) for name in _CIRCULAR},
    "log": lambda z, base=None, /: _log(z) if base is None else mapped(scalars.divide, _log(z), _log(base)),
    "phase": _of_cmath("phase", scalars.angle),
    "polar": lambda z, /: (scalars.absolute(_one(z)), scalars.angle(_one(z))),
    "rect": lambda r, phi, /: Complex(*scalars.polar(*map(arrays.lowered, (r, phi)))),
}
for _name, _function in CMATH.items():
    overload(f"cmath.{_name}")(_function)
    takes_complex(f"cmath.{_name}")
