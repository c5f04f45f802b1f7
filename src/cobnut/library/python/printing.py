"""`print` in compiled code: it hands each piece of the line to Python, which formats it."""

import ctypes
import json
import sys
import threading
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import overload
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import text
from cobnut.compiler.frontend.values.arrays import as_array, copy, describe, map_elements
from cobnut.compiler.ir.emit import apply
from cobnut.compiler.ir.nodes import DTYPES
from cobnut.library.intrinsics import call_native

_Words = ctypes.POINTER(ctypes.c_int64)


class _Line(threading.local):
    so_far = ""


_line = _Line()


def _show(recipe: Any, shape: Any, values: Any) -> int:
    """`recipe` is a length, then JSON: the text before; then a value's type, rank and format,
    or at the end of the line whether it goes to the standard error.
    """
    before, *field = json.loads(bytes(recipe[1 : 1 + recipe[0]]))
    _line.so_far += before
    if len(field) > 1:
        type, ndim, spec = field
        array = np.array(values[: int(np.prod(shape[:ndim]))]).reshape(shape[:ndim]).astype(DTYPES[type])
        _line.so_far += format(array[()], spec)
    else:
        print(_line.so_far, end="", file=sys.stderr if field[0] else sys.stdout, flush=True)
        _line.so_far = ""
    return 0


show = ctypes.CFUNCTYPE(ctypes.c_int64, _Words, _Words, ctypes.POINTER(ctypes.c_double))(_show)


def _send(recipe: list[Any], shape: tuple[Any, ...], values: Any) -> None:
    encoded = json.dumps(recipe).encode()
    arguments = np.array([len(encoded), *encoded]), copy(as_array([*shape, 0])), copy(as_array([values]))
    call_native(tracer().symbol(f"{__name__}:show"), *arguments)


@overload("builtins.print", effects=True)
def _print(
    *values: Any, sep: str | None = " ", end: str | None = "\n", file: Any = None, flush: bool = False
) -> None:
    if file not in (None, sys.stdout, sys.stderr):
        raise CompileError(
            "Compiled code prints only to the standard output and error.", "Return derived values."
        )
    parts = [part for item in values for part in (" " if sep is None else sep, text.formatted(item))]
    line = text.joined([*parts[1:], "\n" if end is None else end])
    before = ""
    for piece in [line] if isinstance(line, str) else line.pieces:
        if isinstance(piece, str) or isinstance(piece.value, dict):
            before += piece if isinstance(piece, str) else f"<{describe(piece.value)}>"
            continue
        array = as_array(piece.value)
        _send(
            [before, array.type, array.ndim, piece.spec],
            array.shape,
            map_elements(lambda x: apply("stop_gradient", x), array),
        )
        before = ""
    _send([before, file is sys.stderr], (), 0.0)


# Compiled code does not log or warn. Running these while tracing would report what may never happen.
_LEVELS = ("debug", "info", "warning", "error", "exception")


@overload("warnings.warn", *(f"logging.{level}" for level in _LEVELS), effects=True)
def _stay_silent(*args: Any, **kwargs: Any) -> None:
    pass


for _level in _LEVELS:
    overload(f"logging.Logger.{_level}", effects=True)(_stay_silent)
