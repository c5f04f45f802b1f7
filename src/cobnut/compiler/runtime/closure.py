"""A kernel with its later arguments bound, as the C function `status f(x, out, workspace)`."""

import ctypes
from functools import cache

import numpy as np

from cobnut.compiler.runtime import native
from cobnut.compiler.runtime.kernel import kernel
from cobnut.compiler.runtime.locking import compiling
from cobnut.compiler.runtime.workspace import RESULT, WorkspaceLayout

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3)


class Closure:
    """`function(x, out, *bound)` gives the status, and cannot itself fail. It takes no single floats.

    The C function is at `address`, and is the same for all closures of one signature. Its third argument
    is `environment`, which one thread at a time may use.
    """

    def __init__(self, function: kernel, n_in: int, n_out: int, *bound: object) -> None:
        entry, flat = function.resolve(np.empty(n_in), np.empty(n_out), *bound)
        workspace = entry.workspace()
        self._words = np.array([entry.address, *flat, workspace.address], np.int64)
        self._alive = bound, workspace
        self.address, self.environment = _forwarder(len(flat)).address, int(self._words.ctypes.data)
        self._function = _SIGNATURE(self.address)

    def __call__(self, x: np.ndarray, out: np.ndarray) -> int:
        return int(self._function(x.ctypes.data, out.ctypes.data, self.environment))


@cache
def _forwarder(n_arguments: int) -> native.Entry:
    """Word 0 is the kernel, and the rest are its arguments. An array is an address, then its length."""
    lines = ["define i64 @entry(i64 %x, i64 %out, ptr %words) nounwind {"]
    for k in range(n_arguments + 2):
        lines += [f"%at{k} = getelementptr i64, ptr %words, i64 {k}", f"%w{k} = load i64, ptr %at{k}"]
    arguments = ["%x", "%w2", "%out", *(f"%w{k}" for k in range(4, n_arguments + 2))]
    lines += [
        "%kernel = inttoptr i64 %w0 to ptr",
        f"call i64 %kernel({', '.join('i64 ' + name for name in arguments)})",
        f"%workspace = inttoptr i64 {arguments[-1]} to ptr",
        f"%result = getelementptr i64, ptr %workspace, i64 {RESULT}",
        "%status = load i64, ptr %result",
        "ret i64 %status",
        "}",
    ]
    with compiling():
        code = native.machine_code("\n".join(lines))
        return native.Entry(native.Compiled(code, [], WorkspaceLayout(0, [], [], []), [], []))
