"""`print` in compiled code: it hands the line's numbers to Python, which formats them."""

import ctypes
import sys
from collections.abc import Iterable

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.user_code import is_log
from cobnut.compiler.frontend.registry import overload
from cobnut.compiler.frontend.state.signals import Unknowable
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import text
from cobnut.compiler.frontend.values.arrays import as_array, describe
from cobnut.compiler.frontend.values.broadcasting import map_elements
from cobnut.compiler.ir.emit import apply
from cobnut.compiler.ir.nodes import DTYPES
from cobnut.library.intrinsics import call_native
from cobnut.library.numpy.shapes import concatenate


def _show(recipe: "ctypes._Pointer[ctypes.c_int64]", numbers: Iterable[float]) -> int:
    """`recipe` is a length, then JSON: whether to use the standard error, then the line's pieces.

    A piece is text, or a value's type, rank and format. `numbers` has each value's shape, then its elements.
    """
    import json

    to_stderr, *pieces = json.loads(bytes(recipe[1 : 1 + recipe[0]]))
    unread = iter(numbers)

    def field(type: str, ndim: int, spec: str) -> str:
        shape = np.fromiter(unread, int, ndim)
        return format(np.fromiter(unread, float, shape.prod()).reshape(shape).astype(DTYPES[type])[()], spec)

    line = "".join(piece if isinstance(piece, str) else field(*piece) for piece in pieces)
    print(line, end="", file=sys.stderr if to_stderr else sys.stdout, flush=True)
    return 0


_POINTERS = ctypes.POINTER(ctypes.c_int64), ctypes.POINTER(ctypes.c_double)
show = ctypes.CFUNCTYPE(ctypes.c_int64, *_POINTERS)(_show)


@overload("builtins.print", effects=True)
def _print(
    *values: object, sep: str | None = " ", end: str | None = "\n", file: object = None, flush: bool = False
) -> None:
    import json

    if file not in (None, sys.stdout, sys.stderr):
        raise (Unknowable if is_log(file) else CompileError)(
            "Compiled code prints only to the standard output and error.", "Return derived values."
        )
    parts = [part for item in values for part in (" " if sep is None else sep, text.formatted(item))]
    line = text.joined([*parts[1:], "\n" if end is None else end])
    recipe: list[object] = [file is sys.stderr]
    numbers: list[object] = []
    for piece in [line] if isinstance(line, str) else line.pieces:
        if isinstance(piece, str) or isinstance(piece.value, dict):
            recipe.append(piece if isinstance(piece, str) else f"<{describe(piece.value)}>")
        else:
            array = as_array(piece.value)
            recipe.append([array.type, array.ndim, piece.spec])
            numbers += [*array.shape, map_elements(lambda x: apply("stop_gradient", x), array)]
    encoded = json.dumps(recipe).encode()
    flat = concatenate([*numbers, 0.0], axis=None)  # never empty, and always of floats
    call_native(tracer().symbol(f"{__name__}:show"), np.array([len(encoded), *encoded]), flat)


# Compiled code does not log or warn. Running these while tracing would report what may never happen.
_LEVELS = ("debug", "info", "warning", "error", "exception")
_LOGS = [f"{owner}.{level}" for owner in ("logging", "logging.Logger") for level in _LEVELS]
overload("warnings.warn", *_LOGS, effects=True)(lambda *args, **kwargs: None)
