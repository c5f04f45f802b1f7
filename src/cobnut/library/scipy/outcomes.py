"""What solvers share: whether they succeeded, and how far their results may be from SciPy's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cobnut.compiler.runtime.intrinsics import (
    as_callback,
    call_native,
    failure_trial,
    floats_at,
    has_fallback,
    shaking,
    with_rules,
)
from cobnut.library.signatures import Arrays, Numeric

_LOOSER = 30.0


class Attempt:
    """A failed solve rejects the point at once, unless the caller asks after it and then carries on.

    In that case `solve`, which gives a number, is run first only to see whether it fails.
    """

    def __init__(self, solve: Callable[[], Numeric]) -> None:
        self._place, self.is_tried = has_fallback()
        self.can_run = _succeeds(solve) if self.is_tried else True

    def has_failed(self) -> bool:
        return np.logical_not(self.can_run) if self.is_tried else failure_trial(self._place)

    def unless_failed(self, values: Numeric) -> Any:
        return np.where(self.can_run, values, np.nan)[()] if self.is_tried else values


def _succeeds(solve: Callable[[], Numeric]) -> bool:
    def run(out: int) -> None:
        floats_at(out, 1)[0] = solve()

    def fill(inputs: Arrays, outputs: Arrays) -> None:
        address, context = as_callback(run, int)
        outputs[0][0] = call_native(address, outputs[0], context)

    return with_rules(fill, [], [(1,)], None)[0][0] == 0


def loosened(tolerance: Numeric) -> Any:
    """While `Program.leeway` is measured, a solver's own errors are made larger."""
    return tolerance if shaking() is None else _LOOSER * tolerance


def shaken(values: Numeric, error: Callable[[], Numeric]) -> Any:
    """The values; but while `Program.leeway` is measured, each is moved by up to its error."""
    if (shake := shaking()) is None:
        return values
    phases = shake[0] + shake[1] * np.log(np.abs(values) + 1e-300)
    return values + error() * np.cos(phases)
