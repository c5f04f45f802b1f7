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
from cobnut.support.text import Names, as_list, listing
from cobnut.target.spaces import Space
from cobnut.target.split_layout import SplitLayout

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from cobnut.results.integrated import Integrated
    from cobnut.results.profile import Profile
    from cobnut.target.target import Target
    from cobnut.target.variables import Variables

N_DEFAULT_DRAWS = 4000
_NOTABLE_SHARE_REDRAWN = 0.01
_MAX_DRAWS_PER_KEPT = 200
_MOST_COVARYING = 5000  # parameters, where effects were integrated out
_MOST_DEFAULT_VALUES, _FEWEST_DEFAULT_DRAWS = 40_000_000, 1000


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
    Effects that were integrated out are at their conditional modes, and `notes` says which they are.
    """

    search: object = None  # what integrated the effects out, whose compiled code `profile` goes on with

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
        notes: Sequence[str] = (),
        integrated: Integrated | None = None,
        n_parameters: int | None = None,
        reml: bool = False,
        fixed: Mapping[str, float] | None = None,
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
        self.notes = list(notes)
        self.integrated = integrated
        self._n_parameters = n_parameters
        self.reml = reml
        self._fixed = target.layout.fixed if target else dict(fixed or {})

    @property
    def fixed(self) -> dict[str, float]:
        """The elements that `fixed=` held, and their values."""
        return dict(self._fixed)

    @cached_property
    def derived(self) -> np.ndarray | dict[str, np.ndarray] | None:
        """What the function returns after its log density at `par`, or a `Model`'s saved quantities there."""
        if self.target is None:
            return None
        if self.target.model is None:
            return self.target.derived(self.par)
        values = self.target.outputs.unpack(self.target.with_saved(self.par))
        return {name: value[()] for name, value in values.items() if name not in self.variables} or None

    @property
    def has_vcov(self) -> bool:
        """False if the parameters are too many for `vcov`."""
        return self._vcov is not None or (self.integrated is not None and len(self.par) <= _MOST_COVARYING)

    @property
    def vcov(self) -> np.ndarray:
        """The inverse Hessian. The row and column of a parameter named in `problems` may be NaN."""
        if self._vcov is None and self.integrated and self.has_vcov:
            self._vcov = self.integrated.covariance(np.arange(len(self.par)))
        if self._vcov is None:
            advice = " Use vcov_of(names) for some of them." if self.integrated else ""
            raise EstimationError(
                f"{len(self.par):,} parameters are too many for a covariance matrix.{advice}"
            )
        return self._vcov

    def vcov_of(self, names: str | Sequence[str]) -> np.ndarray:
        """The rows and columns of `vcov` for these parameters or elements, however many effects there are."""
        positions = np.arange(len(self.par))
        chosen = np.array(
            [k for name in as_list(names) for k in self.variables.select(positions, name).flat], int
        )
        return self.integrated.covariance(chosen) if self.integrated else self.vcov[np.ix_(chosen, chosen)]

    @property
    def sd(self) -> np.ndarray:
        """The standard deviations, or standard errors, in the order of `names`."""
        if self.integrated:
            return self.integrated.sd.copy()
        return np.sqrt(np.diag(self.vcov)) if self.has_vcov else np.full(len(self.par), np.nan)

    @property
    def log_likelihood(self) -> float:
        """Its maximum, from `mle` or `lm`. A `Model`'s has every constant, and is restricted if `reml`."""
        if self.method not in ("mle", "lm"):
            raise EstimationError(
                f"This is a posterior mode, from {self.method}. For the likelihood's, use cn.mle."
            )
        return -self.value

    @property
    def n_parameters(self) -> int:
        """How many were free to vary, apart from any effects. `lm`'s residual variance is one."""
        if self.method == "lm":
            return int(np.isfinite(self.par).sum()) + 1
        if self._n_parameters is not None:
            return self._n_parameters
        return self.target.dim if self.target else len(self.normal.mean if self.normal else self.par)

    @property
    def n_observations(self) -> int:
        """How many terms the likelihood has."""
        if self.method == "lm":
            return int(self.df) + self.n_parameters - 1
        if self.model is None:
            raise EstimationError("Only a fit that has its cn.Model says how many observations there are.")
        return sum(map(len, self.model.outcomes.values()))

    @property
    def aic(self) -> float:
        """Akaike's criterion: twice `n_parameters`, less twice `log_likelihood`."""
        return -2 * self.log_likelihood + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        """Schwarz's criterion, in which each parameter costs the log of `n_observations`."""
        return -2 * self.log_likelihood + math.log(self.n_observations) * self.n_parameters

    def __getstate__(self) -> dict[str, object]:
        state = super().__getstate__() | {"derived": self.derived}
        return {name: value for name, value in state.items() if name not in ("default_draws", "search")}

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
        affordable = max(_MOST_DEFAULT_VALUES // len(self.par), _FEWEST_DEFAULT_DRAWS)
        return self._sample(min(N_DEFAULT_DRAWS, affordable), np.random.default_rng(self.seed))

    @property
    def draws(self) -> np.ndarray:
        """`default_draws` in the layout of a sampler's: (n, 1, dim)."""
        return self.default_draws.flat[:, None, :]

    @property
    def can_sample(self) -> bool:
        """Whether there is a normal approximation to draw from."""
        if self.normal is None or self.target is not None:
            return self.normal is not None
        return self.integrated is None and bool(self.normal.is_user_scale.all())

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
        scores, redrawn = self._scores(normal, n, rng)
        points = normal.mean + scores @ normal.root.T
        if self.target is None:
            values = np.tile(self.par, (n, 1))
            values[:, ~np.isin(self.names, list(self.fixed))] = points
            return Draws(values, self.variables, redrawn=redrawn)
        if self.integrated:
            values = self.integrated.split(self.target.layout).values(
                points, self.integrated.draw(scores, rng)
            )
        else:
            values = self.target.density(Space.NATURAL).to_user(points)
        return Draws(self.target.with_saved(values), self.target.outputs, self.target, redrawn)

    def _scores(self, normal: BoxedNormal, n: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Standard normal rows that give points inside the bounds, and the share that did not."""
        batches, n_kept, n_drawn = [], 0, 0
        outside = np.zeros(len(normal.mean), dtype=bool)
        while n_kept < n:
            scores = rng.standard_normal((max(n - n_kept, 100), normal.root.shape[1]))
            inside = normal.inside(normal.mean + scores @ normal.root.T)
            batches.append(scores[inside.all(axis=1)])
            outside |= ~inside.all(axis=0)
            n_kept, n_drawn = n_kept + len(batches[-1]), n_drawn + len(scores)
            if n_drawn > _MAX_DRAWS_PER_KEPT * (n_kept + 50):
                integrated = self.integrated.names if self.integrated else ()
                factored = self.integrated.factored if self.integrated else ()
                layout = self.target and self.target.layout
                names = SplitLayout(layout, integrated, factored).natural.names if layout else self.names
                raise EstimationError(
                    "Nearly every draw of the normal approximation breaks a bound of "
                    f"{listing(np.array(names)[outside])}. Use cn.nuts."
                )
        return np.concatenate(batches)[:n], 1 - n_kept / n_drawn

    def profile(self, pars: Names = None, *, prob: float = 0.89) -> Profile:
        """Profile-likelihood intervals, which need no normal approximation, as a table with `.plot()`.

        Each holds the values at which the other parameters can be refitted to pass a likelihood-ratio test.
        By default there is one for all but a model's effects. For a posterior mode, the prior counts too.
        """
        return shortcuts.profile(self, pars, prob)

    def plot(self, pars: Names = None, *, prob: float = 0.89, ax: Canvas = None) -> Figure:
        """Short for `cn.plots.forest`."""
        return shortcuts.forest(self, pars, prob=prob, ax=ax)

    def to_pandas(self) -> pd.DataFrame:
        """The table that `precis` prints, with every parameter."""
        return shortcuts.precis(self, depth=None).to_pandas()


def redrawn_note(share: float) -> str:
    return f"{100 * share:.2g}% of the normal approximation lay outside the bounds and was drawn again."
