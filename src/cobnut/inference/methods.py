"""The table of fitting methods. It imports none until it is wanted, so that `cobnut --help` is instant."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from cobnut.target.spaces import Part, Space

if TYPE_CHECKING:
    from cobnut.results.estimate import Estimate
    from cobnut.results.fit import Fit

    Fitter = Callable[..., Fit | Estimate]


class MethodName(StrEnum):
    """A member's name is that of the public function. Its value is what results and `--method` say."""

    nuts = "nuts"
    quap = "quap"
    mle = "mle"
    map_estimate = "map"
    metropolis = "metropolis"


class FittingMethod(NamedTuple):
    load: Callable[[], Fitter]
    evaluations: int  # of the density in one fit, roughly
    spaces: tuple[Space, ...]  # of its densities, that which it explores first
    part: Part = Part.BOTH
    with_proposals: Space | None = None  # what it explores instead if the user gives proposals

    def densities(self, has_proposals: bool = False) -> list[tuple[Space, Part]]:
        spaces = (self.with_proposals,) if has_proposals and self.with_proposals else self.spaces
        return [(space, self.part) for space in spaces]

    def takes(self, option: str) -> bool:
        import inspect

        return option in inspect.signature(self.load()).parameters


@contextmanager
def doubts_unannounced() -> Iterator[None]:
    """Without the warnings of a doubtful result, for a caller that gives the verdict itself."""
    from cobnut.results.diagnostics.diagnosis import SamplingWarning
    from cobnut.results.estimate import EstimationWarning

    with warnings.catch_warnings():
        for kind in (SamplingWarning, EstimationWarning):
            warnings.simplefilter("ignore", kind)
        yield


def _nuts() -> Fitter:
    from cobnut.inference.nuts.sampler import nuts

    return nuts


def _metropolis() -> Fitter:
    from cobnut.inference.metropolis.sampler import metropolis

    return metropolis


def _quap() -> Fitter:
    from cobnut.inference.modes.estimators import quap

    return quap


def _map_estimate() -> Fitter:
    from cobnut.inference.modes.estimators import map_estimate

    return map_estimate


def _mle() -> Fitter:
    from cobnut.inference.modes.estimators import mle

    return mle


METHODS = {
    MethodName.nuts: FittingMethod(_nuts, 30_000, (Space.UNCONSTRAINED,)),
    MethodName.metropolis: FittingMethod(
        _metropolis, 30_000, (Space.UNCONSTRAINED,), with_proposals=Space.NATURAL_MEASURE
    ),
    MethodName.quap: FittingMethod(_quap, 2000, (Space.NATURAL, Space.NATURAL_MEASURE)),
    MethodName.map_estimate: FittingMethod(_map_estimate, 200, (Space.NATURAL,)),
    MethodName.mle: FittingMethod(_mle, 200, (Space.NATURAL,), Part.LIKELIHOOD),
}
