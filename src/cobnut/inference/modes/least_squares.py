"""Ordinary least squares from a formula, with the figures of R's `summary(lm(...))`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import linalg, special

from cobnut.data.design_matrices import independent_columns
from cobnut.data.table_kinds import Data
from cobnut.model.formulas.regression import Regression
from cobnut.results.estimate import BoxedNormal, Estimate
from cobnut.results.tables.table import Table, formats_for_spread
from cobnut.support.text import listing, printable
from cobnut.target.variables import Variable, Variables

INTERCEPT = "Intercept"
_ROUNDING = 1e-13


class LeastSquares(Estimate):
    """A linear model's coefficients and tests. An aliased coefficient is NaN, as it is NA in R."""

    def __init__(self, formula: str, regression: Regression) -> None:
        names, has_intercept = regression.design.names, regression.design.has_intercept
        x, response = regression.matrix, regression.response - regression.offset
        kept, coefficients, root, self.residuals = _solve(x, response, has_intercept)

        self.formula = formula
        self.n = len(response)
        self.n_dropped = regression.n_rows - self.n
        self.aliased = [name for position, name in enumerate(names) if position not in kept]
        self.fitted = regression.response - self.residuals
        self.df_residual = self.n - len(kept)
        self.df_model = len(kept) - has_intercept
        self._regression = regression

        unexplained = self.residuals @ self.residuals
        linear = response - self.residuals
        explained = np.sum((linear - has_intercept * linear.mean()) ** 2) if self.df_model else 0.0
        df = np.float64(self.df_residual or np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            self.sigma = float(np.sqrt(unexplained / df))
            self.r_squared = float(explained / (explained + unexplained))
            self.adj_r_squared = float(1 - (1 - self.r_squared) * (self.n - has_intercept) / df)
            self.f_statistic = float(explained / np.float64(self.df_model) / (unexplained / df))
            self.f_p_value = float(special.fdtrc(self.df_model, df, self.f_statistic))
            value = self.n / 2 * (np.log(2 * np.pi * unexplained / self.n) + 1)

        par, vcov = np.full(len(names), np.nan), np.full((len(names), len(names)), np.nan)
        root *= self.sigma
        par[kept], vcov[np.ix_(kept, kept)] = coefficients, root @ root.T
        problems = self._problems(perfect=unexplained <= (_ROUNDING * linalg.norm(response)) ** 2)
        unbounded = np.full(len(names), np.inf)
        super().__init__(
            par=par,
            vcov=vcov,
            variables=Variables(map(Variable, names)),
            method="lm",
            value=float(value),
            converged=True,
            problems=problems,
            normal=None if problems else BoxedNormal(par, root, -unbounded, unbounded, unbounded > 0),
            df=self.df_residual,
        )

    def _problems(self, perfect: bool) -> list[str]:
        problems = []
        if self.aliased:
            problems.append(
                f"Not estimated, being a combination of earlier columns: {listing(self.aliased)}."
            )
        if not self.df_residual:
            problems.append("There are as many coefficients as rows, so there are no standard errors.")
        elif perfect:
            problems.append("The fit is perfect, so the standard errors are rounding noise.")
        return problems

    @property
    def se(self) -> np.ndarray:
        """The standard error of each coefficient."""
        return self.sd

    @property
    def t(self) -> np.ndarray:
        """Each coefficient over its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.par / self.se)

    @property
    def p(self) -> np.ndarray:
        """Two-sided p-values of the t statistics."""
        return np.asarray(2 * special.stdtr(self.df_residual, -np.abs(self.t)))

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(INTERCEPT if name == "(Intercept)" else name)

    def predict(self, data: Data) -> np.ndarray:
        """The fitted mean at each row of new data. A row with a missing predictor gives NaN."""
        is_complete, design, offset = self._regression.on(data)
        predictions = np.full(len(is_complete), np.nan)
        predictions[is_complete] = design @ np.nan_to_num(self.par) + offset
        return predictions

    def summary(self) -> Table:
        """The table of R's `summary(lm(...))`."""
        notes = [
            f"Residual standard error {self.sigma:.4g} on {self.df_residual:,} degrees of freedom",
            f"R-squared {self.r_squared:.4g}, adjusted {self.adj_r_squared:.4g}",
        ]
        if self.df_model:
            degrees = f"{self.df_model} and {self.df_residual:,} degrees of freedom"
            notes.append(f"F {self.f_statistic:.4g} on {degrees}, p {self.f_p_value:.3g}")
        if self.n_dropped:
            notes.append(f"Rows left out for missing values: {self.n_dropped:,}")
        spread = formats_for_spread(self.par, self.se / 10)
        return Table(
            self.names,
            {"estimate": self.par, "se": self.se, "t": self.t, "p": self.p},
            notes=notes + self.problems,
            formats={"estimate": spread, "se": spread, "t": ".2f", "p": ".3g"},
        )

    def __repr__(self) -> str:
        return f"Least squares: {printable(self.formula)}\n{self.summary()}"

    def _repr_html_(self) -> str:
        return self.summary()._html_under(f"Least squares: {printable(self.formula)}")


def lm(
    formula: str, data: Data, *, functions: Mapping[str, Callable[..., object]] | None = None
) -> LeastSquares:
    """Fit `formula`, such as "weight ~ height * sex", to a data frame or a dict of columns.

    Text, categorical and boolean columns are factors; `factor(x)` makes one of numbers. Rows with a missing
    value are left out and counted. A term may call what `~` lines can, and the Python `functions`, by name.
    """
    if not isinstance(formula, str) or formula.count("~") < 1 or formula.strip().startswith("~"):
        raise ValueError(f"formula must be text such as 'weight ~ height', not {formula!r}.")
    regression = Regression(formula, data, dict(functions or {}))
    if not regression.design.names:
        raise ValueError(f"{formula!r} has no coefficient to estimate.")
    return LeastSquares(formula, regression)


def _solve(
    x: np.ndarray, y: np.ndarray, has_intercept: bool
) -> tuple[list[int], np.ndarray, np.ndarray, np.ndarray]:
    """The columns that are not aliased, their coefficients, a root of (XᵀX)⁻¹, and the residuals."""
    # Centring keeps a predictor such as a timestamp apart from the intercept.
    centres, y_centre = has_intercept * x.mean(axis=0), has_intercept * y.mean()
    centres[0] = 0
    centred = x - centres
    triangle = np.asarray(np.linalg.qr(np.column_stack([centred, y - y_centre]), mode="r"))
    kept = independent_columns(x, triangle[:, :-1])
    if not kept:
        raise ValueError("Every column of the design is zero.")

    q, r = np.linalg.qr(triangle[:, kept])
    coefficients = linalg.solve_triangular(r, q.T @ triangle[:, -1])
    root = linalg.solve_triangular(r, np.eye(len(kept)))
    residuals = y - y_centre - centred[:, kept] @ coefficients
    coefficients[0] += y_centre - centres[kept] @ coefficients
    root[0] -= centres[kept] @ root
    return kept, coefficients, root, residuals
