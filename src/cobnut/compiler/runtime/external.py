"""`cn.external`: one call that stays in Python while the function around it is compiled.

This is the run-time half; `library/external.py` traces the call. Compiled code hands Python a token
for the call site and one flat vector of the arguments that depend on parameters.
"""

import ctypes
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from traceback import walk_tb
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from cobnut.compiler.runtime.nests import Slot, filled, is_numeric, leaves, slots
from cobnut.data.table_kinds import PANDAS, library_of, table_like
from cobnut.support.differences import FIRST_STEP, Jacobian

VALUE, JACOBIAN = 0, 1  # what compiled code asks for
OK, REJECTED, FAILED = 0, 1, -1  # and the answer's status
NUMBERS = "fiubc"  # the kinds of dtype

# Other people's code is seldom safe to run in several threads at once.
_one_at_a_time = threading.RLock()


class external:
    """Wrap a function that cannot be compiled, such as a third-party simulator.

    In plain Python the wrapper is just `fn`. Compiled code calls back into Python for it. `fn` takes
    anything, must give the same result for the same arguments, and returns a number, an array, or a
    tuple, list or dict of those.

    Args:
        derivative: Takes the arguments of `fn`, and gives the derivative of its result, of shape
            `result.shape + argument.shape`. If several arguments depend on parameters, it gives a tuple
            with one entry for each positional argument, None for data. By default, central differences.
        shape: Of the result. It is needed only if the function does not make this call at `theta0`.
        step: The first that differences try, relative to each argument. How `fn` responds decides the rest.
    """

    is_automatic = False  # it then stands for compiled code, and rejects the points that that would

    def __init__(
        self,
        fn: Callable[..., Any],
        derivative: Callable[..., object] | None = None,
        *,
        shape: int | Sequence[int] | None = None,
        step: float = FIRST_STEP,
    ) -> None:
        if not callable(fn) or not (derivative is None or callable(derivative)):
            raise TypeError("cn.external takes a function, and perhaps its derivative: cn.external(fn)(x).")
        if not 0 < step < 1:
            raise ValueError(f"step must be between 0 and 1, not {step!r}.")
        self.fn, self.derivative, self.step = fn, derivative, step
        self.shape = None if shape is None else np.broadcast_shapes(shape)
        self.__name__ = getattr(fn, "__name__", type(fn).__name__)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        result = self.fn(*args, **kwargs)
        if example_run := _recording.get():
            example_run.seen.append(Example(self.fn, (args, kwargs), result))
        return result


class Example(NamedTuple):
    fn: Callable[..., object]
    arguments: object
    result: object


class ExampleRun:
    """One run of the plain function, made only if an external call needs the shape of its result."""

    def __init__(self, run: Callable[[], object] | None) -> None:
        self.run = run
        self._has_run = False
        self.seen: list[Example] = []
        self.sites: list[Site] = []

    def examples(self) -> list[Example]:
        if self.run and not self._has_run:
            self._has_run, token = True, _recording.set(self)
            try:
                with np.errstate(all="ignore"):
                    self.run()
            finally:
                _recording.reset(token)
        return self.seen


# The plain function calls the wrapper, which has no other way to find the run.
_recording: ContextVar[ExampleRun | None] = ContextVar("recording", default=None)


class ExternalFailure(Exception):
    """Marks the check that fails when an external function raises. The user sees the original."""


class Site:
    """One call in the traced code. Whoever runs that code keeps the site alive."""

    def __init__(
        self, wrapper: external, arguments: Any, result: object, rejecting: tuple[type[BaseException], ...]
    ) -> None:
        self.wrapper, self.arguments, self.result, self.rejecting = wrapper, arguments, result, rejecting
        self.n_in, self.n_out = (sum(slot.size for slot in slots(nest)) for nest in (arguments, result))
        # Random, so that it stays unique when a program is sent to another process.
        self.token = int.from_bytes(os.urandom(6))
        self.error: BaseException | None = None
        self._recent: deque[tuple[bytes, np.ndarray]] = deque(maxlen=16)
        self._differences = Jacobian(wrapper.step)
        _sites[self.token] = self

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._keeps_alive = _sites.setdefault(self.token, self)

    def _call(self, function: Callable[..., object], x: np.ndarray) -> object:
        def shaped(flat: np.ndarray, where: slice, slot: Slot) -> object:
            values = flat[where]
            if slot.dtype is complex:
                values = values.reshape(2, -1).T.copy().view(complex)
            return table_like(slot.table, values.reshape(slot.shape).astype(slot.dtype)[()])

        args, kwargs = filled(self.arguments, x, shaped)
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    def value(self, x: np.ndarray) -> np.ndarray:
        result = self._call(self.wrapper.fn, x)
        numbers = [leaf for leaf in leaves(result) if is_numeric(leaf, NUMBERS)]
        parts = [np.asarray(leaf) for leaf in ([result] if isinstance(self.result, Slot) else numbers)]
        shapes, wanted = [part.shape for part in parts], [slot.shape for slot in slots(self.result)]
        if shapes != wanted:
            raise ValueError(f"`{self.wrapper.__name__}` returned the shapes {shapes}, and not {wanted}.")
        for slot, part in zip(slots(self.result), numbers, strict=False):
            if library_of(slot.table) == PANDAS and not part.index.equals(slot.table.index):
                raise ValueError(f"`{self.wrapper.__name__}` returned other labels than at the start.")
        return np.concatenate([*map(self._real_rows, slots(self.result), map(np.ravel, parts))])

    def _real_rows(self, slot: Slot, rows: np.ndarray) -> np.ndarray:
        if slot.dtype is complex:
            return np.concatenate([rows.real, rows.imag])
        if np.iscomplexobj(rows):
            name = self.wrapper.__name__
            raise TypeError(f"`{name}` gave complex numbers, but its result was declared or began as real.")
        return rows.astype(float)

    def value_at_hand(self, x: np.ndarray) -> np.ndarray:
        """Differences need the value that was asked for just before them, or before another chain's."""
        for earlier, value in self._recent:
            if earlier == x.tobytes():
                return value
        return self.value(x)

    def remembered_value(self, x: np.ndarray) -> np.ndarray:
        value = self.value(x)
        self._recent.appendleft((x.tobytes(), value))
        return value

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        given = slots(self.arguments)
        is_real = np.repeat([np.issubdtype(s.dtype, np.inexact) for s in given], [s.size for s in given])
        matrix = np.zeros((self.n_out, self.n_in))
        if self.wrapper.derivative:
            matrix[:, is_real] = self._given_derivative(self._call(self.wrapper.derivative, x))
        else:
            value = self.value_at_hand(x)
            for k in np.flatnonzero(is_real).tolist():
                matrix[:, k] = self._differences.along(k, self.value, x, value)
        return matrix

    def _given_derivative(self, given: Any) -> np.ndarray:
        name, (args, kwargs) = self.wrapper.__name__, self.arguments
        if any(slot.dtype is complex for slot in slots(self.arguments)):
            raise TypeError(f"`{name}` takes complex numbers, so it cannot be given a derivative.")
        results = slots(self.result)
        lengths = [math.prod(slot.shape) for slot in results]
        sizes = [sum(s.size for s in slots(a) if s.dtype == np.float64) for a in (*args, *kwargs.values())]
        varying = [position for position, size in enumerate(sizes) if size]
        if len(varying) == 1 and not (isinstance(given, tuple) and len(given) == len(args)):
            given = {varying[0]: given}
        elif not isinstance(given, (tuple, list)) or len(given) <= varying[-1]:
            raise TypeError(f"The derivative of `{name}` must be a tuple with an entry for each argument.")
        blocks = []
        for position in varying:
            block, shape = np.asarray(given[position]), (sum(lengths), sizes[position])
            if (
                given[position] is None
                or block.size != math.prod(shape)
                or block.shape == shape[::-1] != shape
            ):
                raise ValueError(
                    f"The derivative of `{name}` by argument {position} must have the shape of the result "
                    f"and then that of the argument, {shape[0]} by {shape[1]} numbers, not {block.shape}."
                )
            blocks.append(block.reshape(shape))
        rows = np.split(np.hstack(blocks), np.cumsum(lengths)[:-1])
        return np.concatenate([*map(self._real_rows, results, rows)])


_sites: WeakValueDictionary[int, Site] = WeakValueDictionary()


def raised_by(token: int) -> BaseException:
    error = _sites[token].error
    assert error is not None
    return error


def is_numerical_trouble(error: BaseException) -> bool:
    """Whether compiled code would give an infinity or NaN, or reject the point, where Python raises this."""
    if not isinstance(error, ValueError) or isinstance(error, np.linalg.LinAlgError):
        return isinstance(error, OverflowError | ZeroDivisionError | np.linalg.LinAlgError)
    # SciPy checks for finite input through NumPy.
    if any(frame.f_code is np.asarray_chkfinite.__code__ for frame, _ in walk_tb(error.__traceback__)):
        return True
    # The math module has no class of its own for log(-1), and Python 3.14 reworded it.
    return str(error).startswith(("math domain error", "expected a"))


def _answer(token: int, wanted: int, inputs: int, outputs: int) -> int:
    site = _sites[token]
    try:
        with _one_at_a_time:
            x = np.array((ctypes.c_double * site.n_in).from_address(inputs))
            result = (site.remembered_value if wanted == VALUE else site.jacobian)(x).ravel()
        np.asarray((ctypes.c_double * result.size).from_address(outputs))[:] = result
    except BaseException as error:  # it cannot cross the native frames
        if isinstance(error, site.rejecting) and not isinstance(error, KeyboardInterrupt):
            return REJECTED
        if site.wrapper.is_automatic and not site.rejecting and is_numerical_trouble(error):
            return REJECTED
        site.error = error
        return FAILED
    return OK


answer = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(_answer)
