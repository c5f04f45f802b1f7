"""The memory of one running function: a header, its data's addresses, and room for its buffers.

Buffers never outlive the loop iteration that makes them, and nothing recurses. So each `alloc`
needs just one place: a fixed offset if its size is static, and otherwise a slot that grows on
demand and is kept. A warm call allocates nothing.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

# The header, in 8-byte words.
CANCELLED, RESULT, CALLBACK_ERROR, THREADS, REPORTED = range(5)
MAX_REPORTED = 6  # values that a failure's message may show
HEADER_WORDS = REPORTED + MAX_REPORTED
LINE_WORDS = 8  # a cache line
MAX_BYTES = 1 << 35  # of a buffer of fixed size
MAX_GROWN_BYTES = 1 << 31  # of any other, and of the stack, which a runaway loop would fill

_free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


class WorkspaceLayout(NamedTuple):
    words: int
    data: list[int]  # where the address of each bound array goes
    slots: list[int]  # where each growing allocation keeps its address, then its capacity in bytes
    handles: list[tuple[slice, Callable[[np.ndarray], None]]]  # a C library's words, and what frees them


class Workspace:
    """One thread at a time may run the function in it."""

    def __init__(self, layout: WorkspaceLayout, arrays: Sequence[np.ndarray], owner: object) -> None:
        padded = np.zeros(layout.words + 2 * LINE_WORDS, np.int64)
        self.words = padded[-padded.ctypes.data // 8 % LINE_WORDS :]
        self.words[layout.data] = [array.ctypes.data for array in arrays]
        self.address: int = self.words.ctypes.data
        self._alive = arrays, owner
        weakref.finalize(self, _release, self.words, layout).atexit = False

    def use_threads(self, count: int) -> None:
        """Let that many threads share each very long loop. The results stay the same."""
        self.words[THREADS] = count

    def cancel(self) -> None:
        """Make long loops, now and in later calls, give up."""
        self.words[CANCELLED] = 1


def _release(words: np.ndarray, layout: WorkspaceLayout) -> None:
    for place, release in layout.handles:
        release(words[place])
    for slot in layout.slots:
        _free(int(words[slot]))
