"""Numbers that go round, as angles do. A period of zero is a straight line."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def offset(difference: Any, period: Any) -> Any:
    """The shortest way to cover a difference."""
    return difference - period * np.rint(difference / (period + (period == 0)))


def mean_direction(values: np.ndarray, low: float, high: float) -> float:
    """The circular mean, between `low` and `high`."""
    angles = (values - low) * (math.tau / (high - low))
    turns = math.atan2(np.sin(angles).sum(), np.cos(angles).sum()) / math.tau
    return low + turns % 1 * (high - low)


def unrolled_columns(
    draws: np.ndarray, names: Sequence[str], circles: Mapping[str, tuple[float, float]]
) -> np.ndarray:
    """A copy in which the named columns of the last axis are within half a turn of their circular means."""
    unrolled = np.array(draws)
    for column, name in enumerate(names):
        if name in circles:
            (low, high), values = circles[name], draws[..., column]
            centre = mean_direction(values, low, high)
            unrolled[..., column] = centre + offset(values - centre, high - low)
    return unrolled
