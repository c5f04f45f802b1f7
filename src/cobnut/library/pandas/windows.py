"""Summaries of a column over moving windows and against another, in the compiled subset."""

import numpy as np
import pandas as pd

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling.calls import StandIn
from cobnut.compiler.frontend.registry import TABLE, substitute, substitute_method
from cobnut.library.arguments import require_vectors
from cobnut.library.signatures import Matrix, Numeric, Vector


def _finite(column: pd.Series, name: str) -> Vector:
    """In a window, pandas takes an infinity as missing."""
    require_vectors(name, column)
    values = column.to_numpy(dtype=float)
    return np.where(np.isfinite(values), values, np.nan)


class _Rolling(StandIn):
    def __init__(
        self, column: pd.Series, window: int, min_periods: int | None = None, center: bool = False
    ) -> None:
        if isinstance(window, str):
            raise CompileError("A window must be a number of rows in compiled code.")
        values, self._index = _finite(column, "rolling"), column.index
        self._least = window if min_periods is None else min_periods
        places = np.arange(len(values))[:, None] - np.arange(window) + ((window - 1) // 2 if center else 0)
        is_inside = (places >= 0) & (places < len(values))
        self._rows: Matrix = np.where(is_inside, values[np.clip(places, 0, len(values) - 1)], np.nan)

    def _column(self, values: Numeric) -> pd.Series:
        is_full = np.sum(~np.isnan(self._rows), axis=1) >= self._least
        return pd.Series(np.where(is_full, values, np.nan), self._index)

    def sum(self) -> pd.Series:
        return self._column(np.nansum(self._rows, axis=1))

    def mean(self) -> pd.Series:
        return self._column(np.nanmean(self._rows, axis=1))

    def var(self, ddof: int = 1) -> pd.Series:
        return self._column(np.nanvar(self._rows, axis=1, ddof=ddof))

    def std(self, ddof: int = 1) -> pd.Series:
        return np.sqrt(self.var(ddof))


class _Exponential(StandIn):
    def __init__(
        self,
        column: pd.Series,
        com: float | None = None,
        span: float | None = None,
        halflife: float | None = None,
        alpha: float | None = None,
        *,
        adjust: bool = True,
    ) -> None:
        if halflife is not None:
            alpha = -np.expm1(-np.log(2) / halflife)
        elif com is not None:
            alpha = 1 / (1 + com)
        elif span is not None:
            alpha = 2 / (1 + span)
        if alpha is None or not 0 < alpha <= 1:
            raise ValueError("alpha must satisfy: 0 < alpha <= 1")
        self._values, self._index, self._alpha, self._adjust = (
            _finite(column, "ewm"),
            column.index,
            alpha,
            adjust,
        )

    def mean(self) -> pd.Series:
        means, level, weight = np.zeros(len(self._values)), np.nan, 1.0
        fresh = 1.0 if self._adjust else self._alpha
        for row, value in enumerate(self._values):
            if np.isnan(level):
                level = value
            else:
                weight *= 1 - self._alpha
                if not np.isnan(value):
                    level = (weight * level + fresh * value) / (weight + fresh)
                    weight = weight + fresh if self._adjust else 1.0
                # The versions of pandas differ here.
                assert self._adjust or not np.isnan(value), "`ewm` cannot skip a NaN with adjust=False"
            means[row] = level
        return pd.Series(means, self._index)


def _correlation(column: pd.Series, other: pd.Series) -> Numeric:
    require_vectors("corr", column, other)
    is_pair = (column + other).notna().to_numpy()
    return np.corrcoef(column.to_numpy()[is_pair], other.to_numpy()[is_pair])[0, 1]


def _running_extreme(ufunc: np.ufunc, start: float, column: pd.Series) -> pd.Series:
    running = ufunc.accumulate(column.fillna(start).to_numpy())
    return column.where(column.isna(), running)


substitute(TABLE + "rolling")(_Rolling)
substitute(TABLE + "ewm")(_Exponential)
substitute_method("pandas.Series", "ewm")(_Exponential)  # of data, at a rate that depends on parameters
substitute(TABLE + "corr")(_correlation)
substitute(TABLE + "pct_change")(lambda table, periods=1: table / table.shift(periods) - 1)
substitute(TABLE + "cummax")(lambda table: _running_extreme(np.maximum, -np.inf, table))
substitute(TABLE + "cummin")(lambda table: _running_extreme(np.minimum, np.inf, table))
