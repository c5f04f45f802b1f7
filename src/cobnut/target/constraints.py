"""Starting values that carry a constraint, for the values of a dict `theta0`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cobnut.target import transforms
from cobnut.target.transforms import Real, Transform

Bound = ArrayLike | Sequence[float | None] | None


class Constrained(NamedTuple):
    value: np.ndarray
    transform: Transform


def real_array(value: object, argument: str) -> np.ndarray:
    """A float64 copy of `value`, or an error that names the argument."""
    try:
        if value is None or np.asarray(value).dtype.kind in "USc":
            raise TypeError
        return np.array(value, dtype=float, order="C")
    except (TypeError, ValueError):
        raise TypeError(f"{argument} must be a real number or an array of them, not {value!r:.80}.") from None


def bounds_for(shape: tuple[int, ...], lower: object, upper: object) -> tuple[Real, Real]:
    """Checked bounds. None, as a whole or as an element, means no bound."""
    checked = []
    for argument, bound, default in (("lower", lower, -math.inf), ("upper", upper, math.inf)):
        if isinstance(bound, list | tuple):
            bound = [default if element is None else element for element in bound]
        array = real_array(default if bound is None else bound, argument)
        if array.shape not in ((), shape):
            raise ValueError(f"{argument} must be one number or have shape {shape}, not {array.shape}.")
        checked.append(array[()])
    if not np.all(checked[0] < checked[1]):
        raise ValueError(f"lower must be less than upper everywhere, but they are {lower} and {upper}.")
    return checked[0], checked[1]


def check_shape(transform: Transform, shape: tuple[int, ...], subject: str) -> None:
    event = shape[len(shape) - transform.event_ndim :]
    if len(shape) < transform.event_ndim or len(set(event)) > 1 or min(event, default=2) < 2:
        kind = "a vector of length" if transform.event_ndim == 1 else "a square matrix of order"
        raise ValueError(f"{subject} needs {kind} 2 or more, not shape {shape}.")


def _constrained(function: str, value: ArrayLike, transform: Transform) -> Constrained:
    array = real_array(value, f"The value given to cn.{function}")
    check_shape(transform, array.shape, f"cn.{function}")
    return Constrained(array, transform)


def positive(value: ArrayLike = 1.0) -> Constrained:
    """Every element is above zero."""
    return _constrained("positive", value, transforms.Box(lower=0.0))


def bounded(value: ArrayLike, lower: Bound = None, upper: Bound = None) -> Constrained:
    """Every element lies between its bounds, either of which may be left out."""
    return _constrained("bounded", value, transforms.Box(*bounds_for(np.shape(value), lower, upper)))


def periodic(start: ArrayLike, low: ArrayLike = 0.0, high: ArrayLike = math.tau) -> Constrained:
    """An angle or a phase: `low` and `high` are one point, and chains go round through it.

    The function gets values between the two. Means, intervals and R-hat are those of a circle.
    """
    if not all(np.isfinite(real_array(end, "Each end of cn.periodic")).all() for end in (low, high)):
        raise ValueError(f"The ends of cn.periodic must be finite, not {low!r} and {high!r}.")
    return _constrained("periodic", start, transforms.Periodic(*bounds_for(np.shape(start), low, high)))


def integer(value: ArrayLike, lower: Bound = None, upper: Bound = None) -> Constrained:
    """Whole numbers, bounds included. Only `cn.metropolis` can fit these."""
    return _constrained("integer", value, transforms.Integer(*bounds_for(np.shape(value), lower, upper)))


def ordered(value: ArrayLike, lower: float | None = None, upper: float | None = None) -> Constrained:
    """A strictly increasing vector, optionally between bounds."""
    return _constrained("ordered", value, transforms.Ordered(transforms.Box(*bounds_for((), lower, upper))))


def simplex(value: ArrayLike) -> Constrained:
    """A vector of positive numbers that sum to one; or a matrix with such rows."""
    return _constrained("simplex", value, transforms.Simplex())


def sum_to_zero(value: ArrayLike) -> Constrained:
    """A vector that sums to zero; or a matrix with such rows."""
    return _constrained("sum_to_zero", value, transforms.SumToZero())


def correlation(value: ArrayLike) -> Constrained:
    """A correlation matrix. The density is over the elements below its diagonal."""
    return _constrained("correlation", value, transforms.Correlation())


def covariance(value: ArrayLike) -> Constrained:
    """A covariance matrix. The density is over the elements on and below its diagonal."""
    return _constrained("covariance", value, transforms.Covariance())
