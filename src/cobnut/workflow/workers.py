"""Sending a long list of jobs to other processes: an executor's, or some of our own."""

import io
import linecache
import marshal
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor
from types import CodeType
from typing import Any, TypeVar

import cloudpickle

from cobnut.compiler.frontend.state.source import is_installed, is_own, text_of
from cobnut.support.parallel import may_start_processes, processes

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")
Work = Callable[[Sequence[Job]], list[Outcome]]  # gives an outcome for each job

# Starting the processes, each of which imports and compiles, takes about a third of this.
_WORTH_PROCESSES_SECONDS = 3.0
_TASKS = 64
_MIN_JOBS_PER_TASK = 4
_TRIAL_JOBS = 3


def here_or_on_processes(
    work: Work[Job, Outcome], jobs: Sequence[Job], n_processes: int
) -> Generator[Outcome, None, None]:
    """Short jobs are mostly Python, so threads would only queue for the interpreter."""
    yield from work(jobs[:1])  # compiles
    began = time.perf_counter()
    yield from work(jobs[1 : 1 + _TRIAL_JOBS])
    rest = jobs[1 + _TRIAL_JOBS :]
    seconds = (time.perf_counter() - began) / _TRIAL_JOBS * len(rest)
    n_processes = min(n_processes, len(rest) // _MIN_JOBS_PER_TASK, 2 + int(seconds))
    if seconds < _WORTH_PROCESSES_SECONDS or n_processes < 2 or not may_start_processes():
        yield from work(rest)
    else:
        with processes(n_processes) as pool:
            yield from on_executor(work, rest, pool)


def on_executor(
    work: Work[Job, Outcome], jobs: Sequence[Job], executor: Executor
) -> Generator[Outcome, None, None]:
    packer = _Packer(payload := io.BytesIO())
    packer.dump(work)
    size = max(_MIN_JOBS_PER_TASK, len(jobs) // _TASKS)
    futures = [
        executor.submit(_unpack_and_run, payload.getvalue(), packer.sources, jobs[start : start + size])
        for start in range(0, len(jobs), size)
    ]
    try:
        for future in futures:
            yield from future.result()
    finally:
        for future in futures:
            future.cancel()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the source of each function that travels by value, as from a notebook, for the compiler."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, str] = {}

    def reducer_override(self, obj: object) -> object:
        if isinstance(obj, CodeType) and not is_own(obj.co_filename) and not is_installed(obj.co_filename):
            self.sources[obj.co_filename] = text_of(obj.co_filename)
            return marshal.loads, (marshal.dumps(obj),)  # cloudpickle would drop the file's name
        return super().reducer_override(obj)


def _unpack_and_run(payload: bytes, sources: dict[str, str], jobs: Sequence[object]) -> Any:
    for filename, text in sources.items():
        if text != text_of(filename):
            linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
    return cloudpickle.loads(payload)(jobs)
