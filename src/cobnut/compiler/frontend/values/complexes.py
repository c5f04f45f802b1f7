"""Complex numbers and arrays, as pairs of real ones. Nothing after the front end knows of them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import NeedsReal
from cobnut.compiler.frontend.values import arrays
from cobnut.compiler.frontend.values.arrays import NUMBERS, Array, Complex, Traced, as_array, stand_in
from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.compiler.ir.nodes import FLOAT, Value

_TYPE_NAMES = ("complex", "complex128", "cdouble", "c16", "D")


def is_complex(value: object) -> bool:
    """Whether it is a complex number or array, or a sequence that holds one."""
    if isinstance(value, (Value, Array, float, int, str, NumberList)):
        return False
    if isinstance(value, (np.ndarray, np.generic)):
        return bool(value.dtype.kind == "c")
    if isinstance(value := stand_in(value), (list, tuple)):
        return any(map(is_complex, value))
    return value.holds_complex if isinstance(value, Traced) else isinstance(value, complex)


def is_complex_type(value: object) -> bool:
    if isinstance(value, (str, np.dtype)):
        return value in _TYPE_NAMES
    return value is complex or value is np.complex128


def is_complex_array(value: object) -> bool:
    return isinstance(value, (Complex, np.ndarray)) and is_complex(value) and value.ndim > 0


def parts(value: Any) -> tuple[Any, Any]:
    """The real and the imaginary part: views of a complex array, and new arrays for a real one."""
    value = stand_in(value)
    if isinstance(value, (list, tuple)) and not isinstance(value, NumberList):
        pairs = [parts(item) for item in value]
        return objects().own([real for real, _ in pairs]), objects().own([imag for _, imag in pairs])
    if isinstance(value, Traced) and not isinstance(value, Complex) and value.holds_complex:
        return value.each(lambda item: parts(item)[0]), value.each(lambda item: parts(item)[1])
    if is_complex(value):
        return value.real, value.imag
    array = as_array(value)
    if not array.ndim:
        return arrays.lowered(array), 0.0
    return arrays.copy(array, FLOAT), arrays.empty(FLOAT, array.shape)


def on_parts(action: Callable[[Any], object], value: object) -> Complex:
    """For an action that only moves elements."""
    return Complex(*map(action, parts(value)))


def writable(value: object) -> Complex:
    real, imag = parts(value)
    return Complex(arrays.writable(real), arrays.writable(imag))


def write(target: object, value: object, action: Callable[[Array, Any], object]) -> None:
    """`action(part of the target, part of the value)`, where either part of the value may view the target."""
    real, imag = parts(writable(target))
    new_real, new_imag = parts(value)
    action(real, new_real)
    action(imag, new_imag)


def joined(real: Any, imag: Any) -> Any:
    """The results of one linear call on each part, as the result of the call on the whole."""
    if isinstance(real, (list, tuple)):
        return objects().own(type(real)(map(joined, real, imag)))
    return None if real is None else Complex(real, imag)


def is_number_or_array(value: object) -> bool:
    return isinstance(value, (*NUMBERS, complex, np.complexfloating, Array, Complex, np.ndarray))


def unsupported(name: str) -> CompileError:
    return NeedsReal(
        f"`{name}` cannot be compiled for these complex numbers.",
        "Take `.real`, `.imag` or `abs` first, and `.to_numpy()` of any column that meets them.",
    )
