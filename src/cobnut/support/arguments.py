"""Checks of the samplers' arguments. Each error names the argument."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def whole(name: str, value: Any, minimum: int, maximum: float = math.inf) -> int:
    """An integer in range. A float such as 1e6 will do, if it is whole."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not (isinstance(value, Integral) or float(value).is_integer()) or not minimum <= value <= maximum:  # type: ignore[operator]
        limits = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise ValueError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)  # type: ignore[call-overload, no-any-return]


def positive(name: str, value: Any, below: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 < float(value) < below:
        limits = "positive and finite" if below == math.inf else f"above 0 and below {below:g}"
        raise ValueError(f"{name} must be {limits}, not {value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)
