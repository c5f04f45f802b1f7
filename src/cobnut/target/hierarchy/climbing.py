"""A few steps of L-BFGS. SciPy's takes longer to import than a small model takes to fit."""

from collections import deque
from collections.abc import Callable

import numpy as np

ValueAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]
_History = deque[tuple[np.ndarray, np.ndarray]]

_MEMORY = 8
_MOST_RETREATS = 20


def tolerant(evaluate: ValueAndGradient) -> ValueAndGradient:
    """The user's own checks may object to a point that no chain would visit."""

    def attempt(x: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            return evaluate(x)
        except Exception:
            return -np.inf, np.full(len(x), np.nan)

    return attempt


def climb(
    evaluate: ValueAndGradient, x: np.ndarray, n_steps: int, least_gain: float, longest: float = np.inf
) -> tuple[np.ndarray, float]:
    """The point reached, and the gain. The first step is the gradient. None has an element over `longest`."""
    first, gradient = evaluate(x)
    value, history = first, _History(maxlen=_MEMORY)
    if not np.isfinite(first + gradient.sum()):
        return x, 0.0
    for _ in range(n_steps):
        step = _direction(gradient, history)
        step /= max(1.0, np.abs(step).max(initial=0) / longest)
        if not step @ gradient > least_gain:
            break
        for _ in range(_MOST_RETREATS):
            new_value, new_gradient = evaluate(x + step)
            if new_value > value + 0.1 * (gradient @ step) and np.isfinite(new_gradient).all():
                break
            step /= 3
        else:
            break
        if step @ (gradient - new_gradient) > 0:
            history.append((step, gradient - new_gradient))
        else:
            history.clear()
        x, value, gradient = x + step, new_value, new_gradient
    return x, value - first


def along(evaluate: ValueAndGradient, x: np.ndarray, chosen: np.ndarray) -> ValueAndGradient:
    """As a function of the chosen coordinates, with the others held at x."""
    point, evaluate = x.copy(), tolerant(evaluate)

    def restricted(part: np.ndarray) -> tuple[float, np.ndarray]:
        point[chosen] = part
        value, gradient = evaluate(point)
        return value, gradient[chosen]

    return restricted


def _direction(gradient: np.ndarray, history: _History) -> np.ndarray:
    direction, weights = gradient.copy(), []
    for step, change in reversed(history):
        weights.append((step @ direction) / (step @ change))
        direction -= weights[-1] * change
    if history:
        step, change = history[-1]
        direction *= (step @ change) / (change @ change)
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - (change @ direction) / (step @ change)) * step
    return direction
