"""What an optimiser returns."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cobnut.results import shortcuts
from cobnut.results.draws import Draws, Seed, check_count
from cobnut.results.shared_methods import Saveable
from cobnut.results.shortcuts import Canvas
from cobnut.support.text import Names, listing
from cobnut.target.spaces import Space

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from cobnut.target.target import Target
    from cobnut.target.variables import Variables

N_DEFAULT_DRAWS = 4000
_NOTABLE_SHARE_REDRAWN = 0.01
_MAX_DRAWS_PER_KEPT = 200


class EstimationError(ValueError):
    """There is no normal approximation to be had."""


class EstimationWarning(UserWarning):
    """An estimate that should not be taken at face value."""


class BoxedNormal(NamedTuple):
    """A normal distribution cut to a box, in the optimiser's coordinates. Its covariance is root @ root.T."""

    mean: np.ndarray
    root: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    is_user_scale: np.ndarray

    def inside(self, points: np.ndarray) -> np.ndarray:
        return np.asarray((points > self.lower) & (points < self.upper))


class Estimate(Saveable):
    """A mode, `par`, and the curvature around it, `vcov`, both on the user's scale.

    `value` is the minimised negative log density and `optim` has the optimiser's details. `problems`
    lists in words whatever makes the estimate doubtful. `df` is finite for least squares, whose
    intervals come from Student's t. `bounds` has a row of lower and a row of upper limits on `par`.
    """

    def __init__(
        self,
        *,
        par: np.ndarray,
        vcov: np.ndarray | None,
        variables: Variables,
        method: str,
        value: float,
        converged: bool,
        optim: Mapping[str, Any] | None = None,
        problems: Sequence[str] = (),
        normal: BoxedNormal | None = None,
        bounds: np.ndarray | None = None,
        pareto_k: float | None = None,
        df: float = math.inf,
        seed: int = 0,
        target: Target | None = None,
    ) -> None:
        self.par = par
        self._vcov = vcov
        self.variables = variables
        self.method = method
        self.value = value
        self.converged = converged
        self.optim = optim or {}
        self.problems = list(problems)
        self.normal = normal
        self.bounds = bounds
        self.pareto_k = pareto_k
        self.df = df
        self.seed = seed
        self.target = target

    @property
    def has_vcov(self) -> bool:
        """False if the parameters are too many for `vcov`."""
        return self._vcov is not None

    @property
    def vcov(self) -> np.ndarray:
        """The inverse Hessian. The row and column of a parameter named in `problems` may be NaN."""
        if self._vcov is None:
            raise EstimationError(f"{len(self.par):,} parameters are too many for a covariance matrix.")
        return self._vcov

    @property
    def sd(self) -> np.ndarray:
        """The standard deviations, or standard errors, in the order of `names`."""
        return np.sqrt(np.diag(self.vcov)) if self.has_vcov else np.full(len(self.par), np.nan)

    def __getitem__(self, name: str) -> Any:
        """The estimate of one parameter or element."""
        return self.variables.select(self.par, name)[()]

    def quantiles(self, probabilities: Sequence[float]) -> np.ndarray:
        """Quantiles of each parameter's normal (or t) marginal, kept within its bounds."""
        from scipy.special import ndtri, stdtrit

        scores = ndtri(probabilities) if math.isinf(self.df) else stdtrit(self.df, probabilities)
        quantiles = self.par + np.outer(scores, self.sd)
        return np.asarray(quantiles if self.bounds is None else np.clip(quantiles, *self.bounds))

    def sample(self, n: int = 10_000, seed: Seed = None) -> Draws:
        """`n` draws from the normal approximation. One that falls outside the bounds is drawn again."""
        draws = self._sample(check_count("n", n), np.random.default_rng(seed))
        if draws.redrawn >= _NOTABLE_SHARE_REDRAWN:
            warnings.warn(redrawn_note(draws.redrawn), EstimationWarning, stacklevel=2)
        return draws

    @cached_property
    def default_draws(self) -> Draws:
        """The draws that tables, plots and scores share, so that they agree with each other."""
        return self._sample(N_DEFAULT_DRAWS, np.random.default_rng(self.seed))

    @property
    def draws(self) -> np.ndarray:
        """`default_draws` in the layout of a sampler's: (n, 1, dim)."""
        return self.default_draws.flat[:, None, :]

    @property
    def can_sample(self) -> bool:
        """Whether there is a normal approximation to draw from."""
        return self.normal is not None and (self.target is not None or bool(self.normal.is_user_scale.all()))

    def _sample(self, n: int, rng: np.random.Generator) -> Draws:
        normal = self.normal
        if normal is None:
            raise EstimationError(
                " ".join(["There is no normal approximation to draw from.", *self.problems])
            )
        if not self.can_sample:
            raise EstimationError(
                "This estimate was saved without its constraints' code. Fit it again to draw."
            )
        batches, n_kept, n_drawn = [], 0, 0
        outside = np.zeros(len(normal.mean), dtype=bool)
        while n_kept < n:
            points = (
                normal.mean + rng.standard_normal((max(n - n_kept, 100), len(normal.mean))) @ normal.root.T
            )
            inside = normal.inside(points)
            batches.append(points[inside.all(axis=1)])
            outside |= ~inside.all(axis=0)
            n_kept, n_drawn = n_kept + len(batches[-1]), n_drawn + len(points)
            if n_drawn > _MAX_DRAWS_PER_KEPT * (n_kept + 50):
                names = np.array(self.target.density(Space.NATURAL).names if self.target else self.names)[
                    outside
                ]
                raise EstimationError(
                    f"Nearly every draw of the normal approximation breaks a bound of {listing(names)}. "
                    "Use cn.nuts."
                )
        points, redrawn = np.concatenate(batches)[:n], 1 - n_kept / n_drawn
        if self.target is None:
            return Draws(points, self.variables, redrawn=redrawn)
        flat = self.target.with_saved(self.target.density(Space.NATURAL).to_user(points))
        return Draws(flat, self.target.outputs, self.target, redrawn)

    def plot(self, pars: Names = None, *, prob: float = 0.89, ax: Canvas = None) -> Figure:
        """Short for `cn.plots.forest`."""
        return shortcuts.forest(self, pars, prob=prob, ax=ax)

    def to_pandas(self) -> pd.DataFrame:
        """The table that `precis` prints, with every parameter."""
        return shortcuts.precis(self, depth=None).to_pandas()


def redrawn_note(share: float) -> str:
    return f"{100 * share:.2g}% of the normal approximation lay outside the bounds and was drawn again."
