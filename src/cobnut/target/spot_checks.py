"""After a fit, compiled code is compared with plain Python where the fit has been.

The checks before a fit see two points, and a posterior reaches far from those. These take at most a
twentieth of the fit's cost, beyond the first point. Costs are counted, in nominal nanoseconds, and not
timed, so that a program gets the same checks each time it runs. A density's first fit counts its compiling.
"""

import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.support.differences import derivative, directional
from cobnut.target.density import Density, OfCoordinates

if TYPE_CHECKING:
    from cobnut.compiler.program import Program

SHARE = 0.05
MOST_POINTS = 8
# Nanoseconds, each on the side that leads to fewer checks.
_COMPILING = 1e8  # a fit's first, however small the function
_STEP, _COMPILED_OPERATION = 100.0, 0.03  # around one evaluation in a sampler, and inside it
_PYTHON_LINE, _NUMPY_OPERATION = 400.0, 1.0
_CHOOSING = 4e5  # the points after the first
_CALLS_FOR_A_SLOPE = 7
_SLOPE_ACCURACY = 1e-4  # as a share of the terms that make it up
_LOST_IN_ROUNDING = 1e-8  # a coordinate's sd as a share of its size, as where a chain is stuck


# Points in order of interest; and a direction, of about one posterior sd, for the slope at the last of them.
Spots = tuple[Sequence[np.ndarray], np.ndarray | None]


class MismatchError(CompileError):
    """Compiled code differs from plain Python where a fit has been. `fit` has what was computed."""

    fit: Any = None


def spot_check(
    fit: object, density: Density, first: np.ndarray, others: Callable[[], Spots], evaluations: float
) -> None:
    """`first` is always checked. The `others` are looked for only if there is room for them."""
    if (program := density.compiled) is None:  # it is plain Python already
        return
    budget = SHARE * evaluations * (_STEP + _COMPILED_OPERATION * program.cost)
    budget += SHARE * _COMPILING * (density.python_cost is None)
    try:
        _compare(density, program, first, others, budget)
    except CompileError as error:
        if density.reads_the_same_data():
            mismatch = MismatchError(
                f"{error.reason}\nThe fit went there, so do not trust it. It is this exception's .fit.",
                error.instead,
            )
            mismatch.fit = fit
            raise mismatch from None


def _compare(
    density: Density, program: "Program", first: np.ndarray, others: Callable[[], Spots], budget: float
) -> None:
    def usable(points: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [x for x in points if np.isfinite(x).all() and np.isfinite(program.value(x))]

    def verify(points: Sequence[np.ndarray]) -> None:
        program.verify(points, density.function, has_mass=True)

    start = usable([first]) or usable(others()[0])[:1]
    if density.python_cost is None:
        with _lines_counted(budget / _PYTHON_LINE) as lines:
            verify(start)
        density.python_cost = _PYTHON_LINE * lines() + _NUMPY_OPERATION * program.plain_cost
    else:
        verify(start)
    calls = int((budget - _CHOOSING) / density.python_cost) - 2  # counting makes the first call cost two
    if calls > 0:
        points, direction = others()
        points = usable(points)
        if points and direction is not None and calls >= _CALLS_FOR_A_SLOPE:
            _require_same_slope(density.function, program, points[-1], direction)
            calls -= _CALLS_FOR_A_SLOPE
        verify(points[:calls])


@contextmanager
def _lines_counted(most: float) -> Iterator[Callable[[], float]]:
    """The lines of Python that run in this thread. Past `most`, counting stops and gives infinity."""
    count, outer = 0, sys.gettrace()

    def note(frame: FrameType, event: str, _: object) -> Any:
        nonlocal count
        count += 1
        if count > most:
            sys.settrace(None)
        return note

    sys.settrace(note)
    try:
        yield lambda: max(count, 1) if count <= most else math.inf
    finally:
        sys.settrace(outer)


def _require_same_slope(
    function: OfCoordinates, program: "Program", x: np.ndarray, direction: np.ndarray
) -> None:
    direction = np.where(np.abs(direction) > _LOST_IN_ROUNDING * np.abs(x), direction, 0.0)
    value, gradient = program.value_and_grad(x)
    slope = float(gradient @ direction)
    # A solver's error changes smoothly with the parameters, so differences cannot tell it from the slope.
    allowed = _SLOPE_ACCURACY * (1 + np.abs(gradient) @ np.abs(direction))
    allowed += 10 * program.tolerance * (1 + abs(value))
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            expected, error = directional(function, x, direction)
        except Exception:  # Python gives up here, as where it overflows
            return
        if not abs(slope - expected) > allowed + error:
            return
        second_opinion = derivative(function, x, direction)
    excess = abs(slope - second_opinion.value) - allowed - 20 * second_opinion.error
    # Between its own nodes, SciPy's solver does not see a jump move.
    if excess > 0 and excess > program.leeway(x) / min(second_opinion.step, 1.0):
        raise CompileError(
            f"Along {direction}, the compiled function has a slope of {slope:.6g} where plain Python has "
            f"{expected:.6g}, at {x}.",
            "Was a wrong `derivative` given to `cn.external`? If not, this is a fault in cobnut.",
        )


def telling_rows(draws: np.ndarray, log_densities: np.ndarray) -> list[int]:
    """What to check after the least likely row: those furthest out, the most likely, and an ordinary one."""
    columns = draws[:, :: 1 + draws.shape[1] // 64]
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(columns - columns.mean(axis=0)) / columns.std(axis=0))
    furthest = distances.argmax(axis=0)[np.argsort(-distances.max(axis=0))]
    rows = dict.fromkeys(map(int, [*furthest[:2], log_densities.argmax(), *furthest]))
    return [*list(rows)[: MOST_POINTS - 2], len(draws) - 1]
