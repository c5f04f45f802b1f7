"""Reading the arguments that many NumPy functions share."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.errors import LEAVE_TO_PYTHON, CompileError
from cobnut.compiler.frontend.registry import overload
from cobnut.compiler.frontend.state.signals import NeedsStatic
from cobnut.compiler.frontend.values.arrays import NUMBERS, Shape, stand_in
from cobnut.compiler.frontend.values.indexing import as_integer
from cobnut.compiler.frontend.values.on_data import is_concrete
from cobnut.compiler.frontend.values.sequences import indexed
from cobnut.compiler.ir.emit import require
from cobnut.compiler.ir.nodes import KINDS, MAX_SIZE
from cobnut.library.signatures import Axis, DType, Operand

F = TypeVar("F", bound=Callable[..., object])


def function_and_method(*names: str) -> Callable[[F], F]:
    """Overload `np.name(a, ...)` and `a.name(...)` alike."""
    return overload(*(f"{owner}.{name}" for name in names for owner in ("numpy", "numpy.ndarray")))


def known(value: object, role: str) -> Any:
    if not is_concrete(value):
        raise NeedsStatic(f"`{role}` must not depend on a parameter or a loop variable here.")
    return value


def only_default(**arguments: tuple[Any, object]) -> None:
    """Refuse options that are accepted for their position but not supported: name=(given, default)."""
    for name, (given, default) in arguments.items():
        if given is not default and not (is_concrete(given) and np.ndim(given) == 0 and given == default):
            raise CompileError(f"`{name}` can only be {default!r} when the arguments depend on parameters.")


def element_type(dtype: DType, default: str) -> str:
    if dtype is None:
        return default
    dtype = np.dtype(dtype)
    if dtype not in (np.float64, np.int64, np.int32, np.bool_):  # the narrower would wrap round
        raise CompileError(f"Compiled code does not compute in {dtype}.", "Use float, int or bool.")
    return KINDS[dtype.kind]


def one_axis(axis: int, ndim: int) -> int:
    if not -ndim <= known(axis, "axis") < ndim:
        raise ValueError(f"axis {axis} is out of bounds for an array of dimension {ndim}")
    return int(axis) % ndim


def some_axes(axis: Axis | list[int], ndim: int) -> list[int]:
    given = range(ndim) if axis is None else axis if isinstance(axis, (tuple, list)) else [axis]
    axes = [one_axis(k, ndim) for k in given]
    if len(set(axes)) < len(axes):
        raise ValueError("duplicate value in 'axis'")
    return axes


def sizes(shape: Operand) -> Shape:
    given = [shape] if isinstance(shape, NUMBERS) else items_of(shape)
    return tuple(as_integer(size, "a size") for size in given)


def new_shape(shape: Operand) -> Shape:
    for size in (checked := sizes(shape)):
        require(size >= 0, ValueError, "negative dimensions are not allowed")
    require(math.prod(checked, start=1.0) < MAX_SIZE, MemoryError, "this array is too big")
    return checked


def items_of(sequence: object) -> list[Any]:
    return [stand_in(item) for item in indexed(sequence).items()]


def require_vectors(name: str, *arrays: ArrayLike) -> None:
    if [np.ndim(array) for array in arrays] != [1] * len(arrays):
        raise CompileError(
            f"`{name}` takes only vectors in compiled code.",
            f"Loop over the rows. {LEAVE_TO_PYTHON}",
        )


def as_tuple(args: object) -> tuple[object, ...]:
    """SciPy's `args`, which may be one value alone."""
    return args if isinstance(args, tuple) else (args,)
