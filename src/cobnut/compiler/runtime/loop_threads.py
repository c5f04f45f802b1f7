"""The threads that share a long loop's chunks. Compiled code calls `share` only if it has been given some."""

import ctypes
import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

_Chunks = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because threads do not survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="cobnut-rows")


def _share(address: int, workspace: int, chunks: int, threads: int) -> int:
    """Gives the status of the first range of chunks that failed."""
    run, threads = _Chunks(address), min(threads, chunks)
    mine, *theirs = itertools.pairwise(chunks * k // threads for k in range(threads + 1))
    try:
        helpers = [_pool(os.getpid()).submit(run, first, end, workspace) for first, end in theirs]
    except RuntimeError:  # the interpreter is closing, and starts no more threads
        return int(run(0, chunks, workspace))
    return next(filter(None, [run(*mine, workspace), *(helper.result() for helper in helpers)]), 0)


share = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(_share)
