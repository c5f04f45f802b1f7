"""Draws with no chains: from a prior, from a normal approximation, or pooled from a fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from cobnut.results.shared_methods import Summarised

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import DTypeLike

    from cobnut.target.target import Target
    from cobnut.target.variables import Variables

Seed: TypeAlias = "int | np.random.Generator | None"  # in quotes, since touching np.random imports it


class Draws(Summarised, Mapping[str, np.ndarray]):
    """Draws by name. `draws["sigma"]` is (n, *its shape); `flat`, or `np.asarray(draws)`, is (n, len(names)).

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
        """That of `flat`."""
        return self.flat.shape

    @property
    def vcov(self) -> np.ndarray:
        """The covariance of the draws, in the order of `names`."""
        return np.atleast_2d(np.cov(self.flat, rowvar=False))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.variables.select(self.flat, name)

    def __iter__(self) -> Iterator[str]:
        return (variable.name for variable in self.variables)

    def __len__(self) -> int:
        return len(self.variables)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.flat, dtype=dtype, copy=copy)

    def to_pandas(self) -> pd.DataFrame:
        """One row for each draw, and one column for each of `names`."""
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
