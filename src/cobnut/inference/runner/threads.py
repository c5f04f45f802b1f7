"""Runs tasks in turns on a few threads, while the calling thread stays free for Ctrl-C."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Protocol

_TICK_SECONDS = 0.1
# After a stop, how long to wait for threads that are stuck inside a foreign call.
_GRACE_SECONDS = 0.7


class Task(Protocol):
    def take_turn(self) -> bool:
        """Do a fraction of a second's work, and say whether all is done."""

    def cancel(self) -> None:
        """Make a turn in progress end soon. Called from another thread."""


def run_in_turns(tasks: Sequence[Task], n_threads: int, tick: Callable[[], None]) -> None:
    """Finish all tasks, or stop them all at the first exception and raise it.

    Taking turns keeps the tasks level, so that an interrupted run has draws from every chain and
    no thread idles when the tasks do not divide evenly.
    """
    waiting = deque(tasks)
    failures: list[BaseException] = []

    def stop(error: BaseException) -> None:
        failures.append(error)
        for task in tasks:
            task.cancel()

    def work(finished: threading.Event) -> None:
        try:
            while not failures:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                if not task.take_turn():
                    waiting.append(task)
        except BaseException as error:
            stop(error)
        finally:
            finished.set()

    started: list[threading.Event] = []
    try:
        for _ in range(min(n_threads, len(tasks))):
            finished = threading.Event()
            threading.Thread(target=work, args=(finished,), name="cobnut chain", daemon=True).start()
            started.append(finished)
        for finished in started:
            while not finished.wait(_TICK_SECONDS):
                tick()
    except BaseException as error:
        stop(error)
        for finished in started:
            finished.wait(_GRACE_SECONDS / len(started))
        raise
    if failures:
        raise failures[0]


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> Any:
    """The search takes a millisecond or more, and finds nothing new until something has been imported."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _BlasLimit:
    """The limit is the whole process's, so of runs that overlap the first sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_holders = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_holders:
                self._limits = _libraries(len(sys.modules)).limit(limits=1, user_api="blas")
            self._n_holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_holders -= 1
            if not self._n_holders:
                self._limits.restore_original_limits()


# BLAS's own threads would fight the chains for the cores, and their number would change the draws.
one_blas_thread = _BlasLimit()
