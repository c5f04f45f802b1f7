"""What cobnut's own compiled code may call beyond Python and NumPy.

These are the plain Python meanings; `library/intrinsics.py` has the compiled ones.
"""

import ctypes
import threading
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.compiler.runtime.symbols import address_of
from cobnut.data.table_kinds import table_like
from cobnut.support.differences import derivative

T = TypeVar("T")

_WORD = 1 << 64


def stop_gradient(value: T) -> T:
    """`value`, with a derivative of zero."""
    return value


def writable_copy(array: np.ndarray) -> np.ndarray:
    """A copy. A loop that writes to it is spared the second trace that a copy of data would cause."""
    return np.array(array)


def runtime_input(array: np.ndarray) -> np.ndarray:
    """Read a contiguous float64 array by reference, so that it may change without a new compile."""
    return array


def in_form_of(example: object, values: np.ndarray) -> Any:
    """The values as a list, or as a column with the example's labels, if the example is one."""
    return NumberList(values.tolist(), values) if isinstance(example, list) else table_like(example, values)


def is_known(value: object) -> bool:
    """Whether `value` depends on data alone, so that a branch on it costs nothing at run time."""
    return True


class Rejected(ArithmeticError):
    """The density has no value at this point. Samplers count the cause and go on."""


def reject(cause: str, detail: str = "", *values: float, raises: type[Exception] | None = None) -> NoReturn:
    """Give up on this evaluation without stopping the run. `detail` is a format string for the values.

    `raises` is what NumPy or SciPy would raise here, which the user's own handler may catch.
    """
    raise Rejected(cause + detail.format(*values))


def refuse_unless(condition: object, reason: str) -> None:
    """For a limit of compiled code that may show only at run time. No handler catches it."""
    if not condition:
        raise CompileError(reason)


def differs_from_python(by: float) -> None:
    """Say how far, relatively, the compiled value may be from plain Python's, as a solver's is."""


def prefers_loops() -> bool:
    """Whether this trace must do without LAPACK where it can."""
    return False


def shaking() -> np.ndarray | None:
    """While `Program.leeway` compiles, the two numbers that say how to shake a solver's results."""
    return None


def has_fallback() -> tuple[Any, bool]:
    """The place of this solve, and whether code that asks after its failure carries on with a density."""
    return None, False


def failure_trial(place: Any) -> bool:
    """False, for a solve that rejects the point if it fails. The compiler tries out True as well."""
    return False


def call_converting(
    convert: Callable[[object], T],
    watch: Callable[[object], None],
    function: Callable[..., object],
    /,
    *args: object,
    **kwargs: object,
) -> T:
    """`convert(function(...))`. Only plain Python shows the unconverted result to `watch`.

    Compiled code converts at each `return`, so the function's paths need agree only afterwards.
    Converting twice must be the same as converting once.
    """
    result = function(*args, **kwargs)
    watch(result)
    return convert(result)


def close_over(
    function: Callable[..., object], *examples: object
) -> tuple[Any, tuple[np.ndarray, np.ndarray]]:
    """Make what a function captures explicit: gives `closed` and `captured`, two vectors.

    `closed(*arguments, *captured)` is `function(*arguments)`. It also has `.jvp` and, in compiled code,
    `.vjp`; see `higher_order/function_values.py`.
    """
    return _PlainFunctionValue(function), (np.zeros(0), np.zeros(0))


def call_traced(function: Callable[..., Any], part: Callable[[Any], Any], *numbers: Any) -> tuple[Any, ...]:
    """`function(part, *numbers)`, where a module's function gives a tuple of numbers, and `part` maps a float
    to a float. The function is traced only once in a process.
    """
    return tuple(function(part, *numbers))


def fingerprint(function: Callable[..., Any]) -> object:
    """Equal from one call to the next, unless something that the function captures has changed."""
    return None


def traced_once(function: Callable[..., T], *examples: object) -> Callable[..., T]:
    """The function, for arguments like these. It gives a number or an array, or a tuple of those.

    Compiled code copies its trace, which saves time inside loops, whose bodies are traced several times.
    """
    return function


def bending_with(value: T, function: Callable[[Any], Any], points: Callable[[], Sequence[Any]]) -> T:
    """`value`. A solver around this call takes it to switch wherever the function does at these points."""
    return value


def find_switches(function: Callable[..., object], *examples: object, kinks_in_state: bool = True) -> Any:
    """The `Switches` of `higher_order/switches.py`, or None if the function is smooth in its arguments.

    The first argument is the time, and the others are the state. Plain Python sees no switches.
    """
    return None


class _PlainFunctionValue:
    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function

    def __call__(self, *arguments: object) -> np.ndarray:
        return np.asarray(self.function(*arguments[:-2]), float)

    def jvp(self, arguments: Sequence[ArrayLike], tangents: dict[int, ArrayLike]) -> np.ndarray:
        """By a difference for each argument, which is good enough for Newton's method."""
        value = self(*arguments)
        total = np.zeros_like(value)
        for k, tangent in tangents.items():
            if np.any(tangent):

                def moved(x: np.ndarray, k: int = k) -> np.ndarray:
                    return self(*arguments[:k], x.reshape(np.shape(arguments[k]))[()], *arguments[k + 1 :])

                total += derivative(moved, np.ravel(arguments[k]), np.ravel(tangent), value, 1e-4).value
        return total


class _Callbacks(threading.local):
    """An exception cannot cross C frames, and the thread is all that a callback shares with its caller."""

    error: BaseException | None = None  # raised in a callback, and not yet passed on


class _LiveAddress(int):
    """Keeps its C function alive."""

    function: object


_callbacks = _Callbacks()


def as_callback(function: Callable[..., None], *types: type) -> tuple[int, int]:
    """A C function of ints and floats, and the word that its caller must pass after those.

    It returns 0, a positive number for a rejection, or a negative one for an error, which is raised
    when the `call_native` around it returns. Hold on to the address while it is in use.
    """

    def guarded(*arguments: object) -> int:
        try:
            function(*arguments[:-1])
        except Rejected:
            return 1
        except BaseException as error:
            _callbacks.error = error
            return -1
        return 0

    c_types = [ctypes.c_double if type is float else ctypes.c_int64 for type in (*types, int)]
    c_function = ctypes.CFUNCTYPE(ctypes.c_int64, *c_types)(guarded)
    address = _LiveAddress(ctypes.cast(c_function, ctypes.c_void_p).value or 0)
    address.function = c_function
    return address, 0


def call_kernel(kernel: Any, *arguments: object) -> None:
    """Run a kernel for what it writes. Compiled code links to it, and does not trace it."""
    kernel.python(*arguments)


def floats_at(address: int, length: int) -> np.ndarray:
    """Memory that a C library owns, as a vector."""
    return np.asarray((ctypes.c_double * int(length)).from_address(address))


def with_memory(words: int, release: Callable[[np.ndarray], None], action: Callable[[np.ndarray], T]) -> T:
    """Run `action` on integers that start as zeros, for the handles of a C library.

    Compiled code keeps them from one evaluation to the next. `release`, a module's function, frees them.
    """
    memory = np.zeros(words, np.int64)
    try:
        return action(memory)
    finally:
        release(memory)


def call_native(address: int, *arguments: object) -> int:
    """Call a C function that returns an int64.

    A contiguous array is passed as a pointer to its first element, which the function may write
    through. Integers are passed as int64 and floats as double.
    """
    passed = [_to_c(argument) for argument in arguments]
    function = ctypes.CFUNCTYPE(ctypes.c_int64, *map(type, passed))(int(address))
    result = int(function(*passed))
    error, _callbacks.error = _callbacks.error, None
    if error is not None:
        raise error
    return result


def symbol_address(name: str) -> int:
    """The address of a C function, named as in `runtime/symbols.py`."""
    return address_of(name)


def with_rules(
    fill: Callable[..., object],
    inputs: Sequence[object],
    shapes: Sequence[tuple[int, ...]],
    reverse: Callable[..., object] | None,
    forward: Callable[..., object] | None = None,
    has_blind_spots: bool = False,
) -> tuple[np.ndarray, ...]:
    """Run `fill(inputs, outputs)` on new float arrays of these shapes, and give those.

    Derivatives come from the rules, not from `fill`; see `higher_order/derivative_rules.py`.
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
