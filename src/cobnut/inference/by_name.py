"""For callers that choose a method by its name. Each is imported only when it is wanted."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cobnut.inference.methods import MethodName
from cobnut.results.diagnostics.diagnosis import SamplingWarning
from cobnut.results.estimate import Estimate, EstimationWarning
from cobnut.results.fit import Fit


def function_of(method: MethodName) -> Callable[..., Fit | Estimate]:
    if method is MethodName.nuts:
        from cobnut.inference.nuts.sampler import nuts

        return nuts
    if method is MethodName.metropolis:
        from cobnut.inference.metropolis.sampler import metropolis

        return metropolis
    if method is MethodName.tempering:
        from cobnut.inference.tempering.sampler import tempering

        return tempering
    from cobnut.inference.modes.estimators import map_estimate, mle, quap

    estimators: dict[MethodName, Callable[..., Estimate]]
    estimators = {MethodName.mle: mle, MethodName.map_estimate: map_estimate, MethodName.quap: quap}
    return estimators[method]


def takes(method: MethodName, option: str) -> bool:
    return option in inspect.signature(function_of(method)).parameters


@contextmanager
def doubts_unannounced() -> Iterator[None]:
    """Without the warnings of a doubtful result, for a caller that gives the verdict itself."""
    with warnings.catch_warnings():
        for kind in (SamplingWarning, EstimationWarning):
            warnings.simplefilter("ignore", kind)
        yield
