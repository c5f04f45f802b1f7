"""What cobnut's own compiled code may call beyond Python and NumPy.

These are the plain Python meanings; `library/intrinsics.py` has the compiled ones.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from cobnut.compiler.backend.symbols import address_of

T = TypeVar("T")

_WORD = 1 << 64


def stop_gradient(value: T) -> T:
    """`value`, with a derivative of zero."""
    return value


def runtime_input(array: np.ndarray) -> np.ndarray:
    """Read a contiguous float64 array by reference, so that it may change without a new compile."""
    return array


def is_known(value: object) -> bool:
    """Whether `value` depends on data alone, so that a branch on it costs nothing at run time."""
    return True


class Rejected(ArithmeticError):
    """The density has no value at this point. Samplers count the cause and go on."""


def reject(cause: str) -> None:
    """Give up on this evaluation without stopping the run."""
    raise Rejected(cause)


def call_native(address: int, *arguments: Any) -> int:
    """Call a C function that returns an int64.

    A contiguous array is passed as a pointer to its first element, which the function may write
    through. Integers are passed as int64 and floats as double.
    """
    passed = [_to_c(argument) for argument in arguments]
    function = ctypes.CFUNCTYPE(ctypes.c_int64, *map(type, passed))(int(address))
    return int(function(*passed))


def symbol_address(name: str) -> int:
    """The address of a C function, named as in `backend/symbols.py`."""
    return address_of(name)


def with_rules(
    fill: Callable[..., Any],
    inputs: Sequence[Any],
    shapes: Sequence[tuple[int, ...]],
    reverse: Callable[..., Any],
    forward: Callable[..., Any] | None = None,
) -> tuple[Any, ...]:
    """Run `fill(inputs, outputs)` on new float arrays of these shapes, and give those.

    Derivatives come from the rules, not from `fill`; see `frontend/custom.py`.
    """
    outputs = tuple(np.zeros(shape) for shape in shapes)
    fill(tuple(np.array(value, order="C") for value in inputs), outputs)
    return tuple(output[()] for output in outputs)


def _to_c(argument: Any) -> ctypes.c_void_p | ctypes.c_double | ctypes.c_int64:
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return ctypes.c_double(argument) if isinstance(argument, float) else ctypes.c_int64(int(argument))


def _signed(word: int) -> int:
    return (word + _WORD // 2) % _WORD - _WORD // 2


def wrapping_add(a: int, b: int) -> int:
    """The sum of two int64 values, modulo 2**64."""
    return _signed(int(a) + int(b))


def shift_left(word: int, bits: int) -> int:
    """Shift an int64, dropping the bits that leave it."""
    return _signed(int(word) << bits)


def shift_right(word: int, bits: int) -> int:
    """Shift an int64, filling with zeros whatever its sign."""
    return _signed(int(word) % _WORD >> bits)
