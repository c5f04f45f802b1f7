"""All of cobnut's threads and processes start here, and here BLAS is kept from starting its own."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Protocol, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

    from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_TICK_SECONDS = 0.1
# After a stop, how long to wait for threads that are stuck inside a foreign call.
_GRACE_SECONDS = 0.7


class Task(Protocol):
    def take_turn(self) -> bool:
        """Do a fraction of a second's work, and say whether all is done."""

    def cancel(self) -> None:
        """Make a turn in progress end soon. Called from another thread."""


def run_in_turns(
    tasks: Sequence[Task], n_threads: int, tick: Callable[[], None], first: Callable[[], None] | None = None
) -> None:
    """Finish all tasks, or stop them all at the first exception and raise it.

    The calling thread stays free for Ctrl-C. Taking turns keeps the tasks level, so that an interrupted
    run has draws from every chain and no thread idles when the tasks do not divide evenly. If there is
    something to do `first`, the calling thread does it, and counts as one of the threads until then.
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

    def start_up_to(count: int) -> None:
        while len(started) < min(count, len(tasks)):
            finished = threading.Event()
            threading.Thread(target=work, args=(finished,), name="cobnut chain", daemon=True).start()
            started.append(finished)

    try:
        if first:
            start_up_to(n_threads - 1)
            first()
        start_up_to(n_threads)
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


def on_threads(work: Callable[[int], T], n_threads: int) -> list[T]:
    """`work(0)` on this thread, while the other numbers run on threads that are kept for the purpose."""
    helpers = []
    with suppress(RuntimeError):  # the interpreter is closing, and starts no more threads
        for number in range(1, n_threads):
            helpers.append(_helpers(os.getpid()).submit(work, number))
    own = [work(number) for number in (0, *range(1 + len(helpers), n_threads))]
    return [own[0], *(helper.result() for helper in helpers), *own[1:]]


@cache
def _helpers(process: int) -> "Executor":
    """Keyed by process, because threads do not survive a fork."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(thread_name_prefix="cobnut helper")


def one_at_a_time() -> AbstractContextManager[object]:
    """For a series of small NumPy calls.

    Each lets go of the interpreter, and threads that keep handing it over take several times as long as they
    would in turn.
    """
    return _lock(os.getpid())


@cache
def _lock(process: int) -> AbstractContextManager[object]:
    return threading.Lock()


def result_unless(is_cancelled: Callable[[], bool], future: "Future[T]") -> T:
    finished = threading.Event()
    future.add_done_callback(lambda _: finished.set())
    while not finished.wait(_TICK_SECONDS):
        if is_cancelled():
            future.cancel()
            raise InterruptedError("the run was cancelled")
    return future.result()


def may_start_processes() -> bool:
    import multiprocessing

    return not multiprocessing.current_process().daemon


@contextmanager
def processes(count: int) -> Iterator["Executor"]:
    # Unlike those of multiprocessing, loky's processes do not run the user's script again.
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(count, initializer=_end_with_parent, initargs=(os.getpid(),))
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _end_with_parent(parent: int) -> None:
    """A parent that is killed cannot shut its pool down."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # only there does an orphan get a new parent
        threading.Thread(target=watch, daemon=True).start()


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> "ThreadpoolController":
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
