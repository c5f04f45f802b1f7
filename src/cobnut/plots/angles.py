"""A periodic parameter is drawn on the turn around its circular mean, so a peak on the seam stays whole."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from cobnut.results.draws import Draws
from cobnut.results.tables.precis import Result, circles_of
from cobnut.support.circles import offset, unrolled_columns
from cobnut.workflow.blocks import draws_of

T = TypeVar("T", float, np.ndarray)


def unrolled(result: Result) -> Draws:
    draws = draws_of(result)
    if not (circles := circles_of(result)):
        return draws
    return Draws(unrolled_columns(draws.flat, draws.names, circles), draws.variables, draws.target)


def periods_of(results: Iterable[Result]) -> dict[str, float]:
    return {name: high - low for result in results for name, (low, high) in circles_of(result).items()}


def near(values: T, centre: float, period: float) -> T:
    """The same angles, within half a turn of the centre."""
    moved: T = centre + offset(values - centre, period)
    return moved
