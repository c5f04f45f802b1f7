"""The threads that share a long loop's chunks. Compiled code calls `share` only if it has been given some."""

import ctypes

from cobnut.support.parallel import on_threads

_Chunks = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


def _share(address: int, workspace: int, chunks: int, threads: int) -> int:
    """Gives the status of the first range of chunks that failed."""
    run, threads = _Chunks(address), min(threads, chunks)
    statuses = on_threads(
        lambda k: run(chunks * k // threads, chunks * (k + 1) // threads, workspace), threads
    )
    return next(filter(None, statuses), 0)


share = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(_share)
