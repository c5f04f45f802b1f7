"""Draws with no chains: from a prior, from a normal approximation, or pooled from a fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut.results.shared_methods import Summarised

if TYPE_CHECKING:
    from cobnut.target.target import Target
    from cobnut.target.variables import Variables

    # Named only for the type checker, since touching np.random imports it.
    Seed = int | np.random.Generator | None


class Draws(Summarised, Mapping[str, np.ndarray]):
    """`draws["sigma"]` is (n, *its shape); `draws.flat`, or `np.asarray(draws)`, is (n, len(names)).

    `redrawn` is the share of a normal approximation's draws that fell outside the bounds and were replaced.
    """

    def __init__(
        self, flat: np.ndarray, variables: Variables, target: Target | None = None, redrawn: float = 0.0
    ) -> None:
        self.flat = flat
        self.variables = variables
        self.target = target
        self.redrawn = redrawn

    @property
    def shape(self) -> tuple[int, ...]:
        return self.flat.shape

    @property
    def vcov(self) -> np.ndarray:
        return np.atleast_2d(np.cov(self.flat, rowvar=False))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.variables.select(self.flat, name)

    def __iter__(self) -> Iterator[str]:
        return (variable.name for variable in self.variables)

    def __len__(self) -> int:
        return len(self.variables)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.flat, dtype=dtype, copy=copy)

    def to_pandas(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self.flat, columns=self.names)


def evenly_spaced(total: int, n: int | None) -> np.ndarray | slice:
    """An index that picks at most `n` of `total` draws, spread over the whole run."""
    if n is None or check_count("n", n) >= total:
        return slice(None)
    return np.linspace(0, total - 1, n).round().astype(np.int64)


def check_count(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive whole number, not {value!r}.")
    return int(value)


def interval_ends(prob: object) -> tuple[float, float]:
    """The probabilities at the two ends of a central interval."""
    if not isinstance(prob, Real) or not 0 < float(prob) < 1:
        raise ValueError(f"prob must be between 0 and 1, such as 0.89, not {prob!r}.")
    return (1 - float(prob)) / 2, (1 + float(prob)) / 2


def percent_label(probability: float) -> str:
    return f"{100 * probability:.10g}%"


def sorted_quantiles(ascending: np.ndarray, probabilities: Sequence[float]) -> np.ndarray:
    """R's default quantiles of each sorted row. np.quantile would cost 15 ms of imports on a first run."""
    positions = np.asarray(probabilities) * (ascending.shape[1] - 1)
    below, above = ascending[:, np.floor(positions).astype(int)], ascending[:, np.ceil(positions).astype(int)]
    with np.errstate(invalid="ignore"):
        between = np.where(above == below, below, below + (positions % 1) * (above - below))
    return np.where(np.isnan(ascending[:, -1:]), np.nan, between).T


def narrowest_interval(ascending: np.ndarray, prob: float) -> np.ndarray:
    """The ends of the shortest interval that holds `prob` of each sorted row."""
    n = ascending.shape[1]
    span = int(prob * n)
    first = np.argmin(ascending[:, span:] - ascending[:, : n - span], axis=1)
    rows = np.arange(len(ascending))
    return np.stack([ascending[rows, first], ascending[rows, first + span]])


def absent_parameters(result: Any) -> list[str]:
    """The parameters of a result's model that it has no draws of, as after `keep=`."""
    return [variable.name for variable in result.model.variables if variable.name not in result.variables]
