"""Checking an initial value problem."""

from typing import Any

import numpy as np

from cobnut.compiler.intrinsics import is_known, reject


def as_state(y0: Any) -> Any:
    state = np.array(y0, dtype=float, ndmin=1)
    if state.ndim != 1 or len(state) == 0:
        raise ValueError(f"y0 must be a vector of at least one state, not of shape {state.shape}")
    return state


def same_length(values: Any, y0: Any, what: str = "The right-hand side") -> Any:
    if values is None:
        raise ValueError(f"{what} is None. Is a `return` missing?")
    vector = np.ravel(np.array(values, dtype=float))
    if len(vector) != len(y0):
        raise ValueError(f"{what} has {len(vector)} values, but y0 has {len(y0)} states")
    return vector


def require_numbers(are_fine: Any, times: Any, demand: str) -> None:
    """A bad time is an error if it is data, and rejects the point if it comes from the parameters."""
    if not are_fine and not is_known(times):
        reject("a time given to a solver is not finite")
    if not are_fine:
        raise ValueError(demand)


def checked_times(t0: Any, times: Any) -> tuple[Any, Any]:
    """The start, by default the first time, and the times as a vector."""
    times = np.array(times, dtype=float, ndmin=1)
    if times.ndim != 1 or len(times) == 0:
        raise ValueError(f"The times must be a vector of at least one time, not of shape {times.shape}")
    start = times[0] if t0 is None else 1.0 * t0
    grid = np.concatenate([[start], times])
    require_numbers(np.all(np.isfinite(grid)), grid, "The times must be finite")
    if np.any(np.diff(grid) < 0):
        k = np.argmax(np.diff(grid) < 0)
        raise ValueError(
            f"The times must be sorted, and not before the start, but {grid[k + 1]} comes after {grid[k]}"
        )
    return start, times
