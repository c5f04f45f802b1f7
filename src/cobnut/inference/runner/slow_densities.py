"""A density that calls Python cannot use threads. If it is slow, it gets processes, or else a warning."""

import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress

import cloudpickle
import numpy as np

from cobnut.inference.methods import METHODS
from cobnut.inference.runner.chain import ChainMaker, Sampler
from cobnut.support.parallel import may_start_processes, processes
from cobnut.support.text import duration
from cobnut.target.evaluator import Evaluator

_USUAL_ITERATIONS = 6000  # of all chains, in the run for which the table of methods counts evaluations
_WORTH_PROCESSES, _HOPELESS = 8.0, 900.0  # seconds
_TIMINGS, _TIMING_SECONDS, _PROBE_SECONDS = 5, 0.2, 0.1
_QUAP_GRADIENTS = 100  # and two for each coordinate


@contextmanager
def workers_for(
    sampler: Sampler, maker: ChainMaker, starts: np.ndarray, n_iterations: int, n_workers: int
) -> Iterator[Executor | None]:
    """The clock decides only where the chains run, which never changes what is drawn."""
    each = _seconds_for_one(sampler, starts[0])
    total = each * METHODS[sampler.method].evaluations * n_iterations * len(starts) / _USUAL_ITERATIONS
    if total > _WORTH_PROCESSES and n_workers > 1 and may_start_processes():
        with processes(n_workers) as pool:
            if _agree(pool, n_workers, sampler, maker, starts):
                _warn_if_hopeless(sampler, each, total / n_workers)
                yield pool
                return
    _warn_if_hopeless(sampler, each, total)
    yield None


def _seconds_for_one(sampler: Sampler, x: np.ndarray) -> float:
    times: list[float] = []
    while len(times) < _TIMINGS and sum(times) < _TIMING_SECONDS:
        began = time.perf_counter()
        sampler.evaluate(x)
        times.append(time.perf_counter() - began)
    return min(times)


def _agree(pool: Executor, n_workers: int, sampler: Sampler, maker: ChainMaker, starts: np.ndarray) -> bool:
    """Whether workers that run at once get the values that this process does.

    They may lack what was set in a module after its import, or write over each other's scratch files.
    """
    density = sampler.density
    points = [density.jittered(starts[k]) if k % 2 else starts[k] for k in range(n_workers)]
    with suppress(Exception):  # as where something cannot be pickled
        cloudpickle.dumps(maker)
        payload, ours = cloudpickle.dumps(density.program), [density.program.value(x) for x in points]
        for _ in range(2):  # the first round is out of step, by the time that each takes to start
            futures = [pool.submit(_values, payload, x) for x in points]
            pairs = zip(futures, ours, strict=True)
            if not all(np.allclose(f.result(), own, rtol=1e-11, atol=0, equal_nan=True) for f, own in pairs):
                return False
        return True
    return False


def _values(payload: bytes, x: np.ndarray) -> list[float]:
    program: Evaluator = cloudpickle.loads(payload)
    values, end = [float(program.value(x))], time.perf_counter() + _PROBE_SECONDS
    while time.perf_counter() < end:
        values.append(float(program.value(x)))
    return values


def _warn_if_hopeless(sampler: Sampler, each: float, total: float) -> None:
    if total < _HOPELESS:
        return
    message = f"This run will take roughly {duration(total)}, since "
    if sampler.needs_gradient:
        quick = each * (_QUAP_GRADIENTS + 2 * sampler.density.dim)
        message += (
            f"one gradient takes {duration(each)} in Python. cn.quap gives a normal approximation in about "
            f"{duration(quick)}."
        )
    else:
        message += f"one evaluation takes {duration(each)} in Python."
    advice = "With checkpoint= the run can be resumed, and with executor= it can use other machines."
    warnings.warn_explicit(f"{message} {advice}", RuntimeWarning, "cobnut", 0)
