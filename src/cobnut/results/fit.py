"""What a sampler returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cobnut.results import shortcuts
from cobnut.results.chain_draws import ChainDraws
from cobnut.results.diagnostics.convergence import Convergence, convergence
from cobnut.results.draws import Draws, evenly_spaced
from cobnut.results.shared_methods import Saveable
from cobnut.results.shortcuts import Canvas
from cobnut.support.circles import unrolled_columns
from cobnut.support.text import Names

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from cobnut.results.diagnostics.diagnosis import Diagnosis
    from cobnut.target.target import Target
    from cobnut.target.variables import Variables

SAMPLE_DIMS = ("chain", "draw")
POINTWISE_NAMES = ("log_likelihood", "log_lik")  # of the derived value that holds one for each observation


class Mode(NamedTuple):
    """Its share of the draws, and the parameters at its peak."""

    weight: float
    peak: dict[str, float]


class Fit(Saveable):
    """Draws from a posterior, (n_samples, n_chains, dim) on the user's scale, and how they were made.

    `stats` has an (n_samples, n_chains) array for each fact about an iteration, such as `lp` and
    `divergent`. `tuning` has the arrays whose last axis is the chain, such as `step_size` and
    `accept_rate`. The entries of both are attributes too. `derived` holds what the function
    returned after its log density, with the same two leading axes.
    """

    lp: np.ndarray
    accept_stat: np.ndarray
    treedepth: np.ndarray
    n_leapfrog: np.ndarray
    divergent: np.ndarray
    energy: np.ndarray
    step_size: np.ndarray
    inv_metric: np.ndarray
    metric_rank: np.ndarray
    accept_rate: np.ndarray
    betas: np.ndarray
    swap_rate: np.ndarray
    round_trips: np.ndarray

    def __init__(
        self,
        *,
        draws: np.ndarray,
        variables: Variables,
        method: str,
        seed: int,
        stats: Mapping[str, np.ndarray],
        tuning: Mapping[str, np.ndarray] | None = None,
        options: Mapping[str, Any] | None = None,
        rejections: Mapping[str, int] | None = None,
        warmup: Fit | None = None,
        derived: np.ndarray | dict[str, np.ndarray] | None = None,
        target: Target | None = None,
        continuation: Callable[[Fit, int], Fit] | None = None,
    ) -> None:
        if draws.ndim != 3 or draws.shape[2] != variables.size:
            raise ValueError(
                f"draws must have shape (n_samples, n_chains, {variables.size}), not {draws.shape}"
            )
        self.draws = draws
        self.variables = variables
        self.method = method
        self.seed = seed
        self.stats = dict(stats)
        self.tuning = dict(tuning or {})
        self.options = dict(options or {})
        self.rejections = dict(rejections or {})
        self.warmup = warmup
        self.derived = derived
        self.target = target
        self._continuation = continuation

    @property
    def n_samples(self) -> int:
        """Draws per chain."""
        return int(self.draws.shape[0])

    @property
    def n_chains(self) -> int:
        """The length of the second axis of `draws`."""
        return int(self.draws.shape[1])

    @property
    def dim(self) -> int:
        """Values per draw."""
        return int(self.draws.shape[2])

    @property
    def flat(self) -> np.ndarray:
        """The draws of all chains together, one per row."""
        return self.draws.reshape(-1, self.dim)

    @property
    def vcov(self) -> np.ndarray:
        """The covariance of the draws, in the order of `names`."""
        return np.atleast_2d(np.cov(self.unrolled.reshape(-1, self.dim), rowvar=False))

    @property
    def inferred_bounds(self) -> dict[str, tuple[float, float]]:
        """The bounds that were read from the function, and sampled through a transform."""
        return {name: (low, high) for name, (low, high) in self.options.get("inferred_bounds", {}).items()}

    @property
    def fixed(self) -> dict[str, float]:
        """The elements that `fixed=` held, and their values."""
        return dict(self.options.get("fixed", {}))

    @property
    def periodic(self) -> dict[str, tuple[float, float]]:
        """The range of each parameter that goes round, as an angle does."""
        stored = self.options.get("periodic", {})
        return {name: (low, high) for name, (low, high) in stored.items() if name in self}

    @property
    def unrolled(self) -> np.ndarray:
        """`draws`, with each periodic parameter within half a turn of its circular mean."""
        return unrolled_columns(self.draws, self.names, self.periodic) if self.periodic else self.draws

    @property
    def modes(self) -> list[Mode]:
        """The modes that the chains jumped between, heaviest first. It is empty if only one was found."""
        if "mode_visits" not in self.tuning:
            return []
        visits = self.tuning["mode_visits"].sum(axis=1)
        weights = (visits / max(visits.sum(), 1)).tolist()
        return sorted(map(Mode, weights, self.options["modes"]["peaks"]), key=lambda mode: -mode.weight)

    @property
    def log_evidence(self) -> float | None:
        """The log of the density's integral, from `cn.tempering`. For other fits, see `cn.evidence`."""
        if "ladder_log_ratio" not in self.tuning:
            return None
        return float(np.mean(self.tuning["ladder_log_ratio"]) - self.options["log_prior_mass"][0])

    @property
    def log_evidence_error(self) -> float | None:
        """Its standard error: from within the ladders, or from between them if that is larger."""
        if "ladder_error" not in self.tuning:
            return None
        between = np.var(self.tuning["ladder_log_ratio"], ddof=1) if self.n_chains > 1 else 0.0
        variance = np.fmax(np.mean(self.tuning["ladder_error"] ** 2), between) / self.n_chains
        return float(np.sqrt(variance + self.options["log_prior_mass"][1] ** 2))

    @cached_property
    def convergence(self) -> Convergence:
        """R-hat, effective sample sizes and Monte Carlo errors, in the order of `names`."""
        return convergence(self.unrolled)

    def __getitem__(self, name: str) -> np.ndarray:
        """The draws of one parameter or element, (n_samples, n_chains, *its shape)."""
        return self.variables.select(self.draws, name).view(ChainDraws)

    if not TYPE_CHECKING:  # or a checker would accept any name

        def __getattr__(self, name: str) -> np.ndarray:
            for table in ("stats", "tuning"):
                if name in vars(self).get(table, ()):
                    return np.asarray(vars(self)[table][name])
            raise AttributeError(f"this fit has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.stats, *self.tuning]

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_continuation": None}  # and so do live chains

    def replace(self, **changes: Any) -> Fit:
        """A fit like this one, with other values for some of the constructor's arguments."""
        fields = {name.lstrip("_"): value for name, value in vars(self).items() if name != "convergence"}
        return Fit(**fields | changes)

    def discard(self, n: int) -> Fit:
        """A fit without the first `n` draws of each chain. This one is left as it is."""
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or not 0 <= n < self.n_samples:
            raise ValueError(f"n must be a whole number from 0 to {self.n_samples - 1}, not {n!r}")
        derived = self.derived
        if derived is not None:
            derived = (
                {name: v[n:] for name, v in derived.items()} if isinstance(derived, dict) else derived[n:]
            )
        return self.replace(
            draws=self.draws[n:],
            derived=derived,
            stats={name: values[n:] for name, values in self.stats.items()},
            options=self.options | {"discarded": self.options.get("discarded", 0) + int(n)},
        )

    def extend(self, n: int) -> Fit:
        """A fit with `n` more draws per chain: the very draws that a longer run would have made."""
        if self._continuation is None:
            raise ValueError(
                "this fit was loaded, copied or interrupted, so its chains are gone. To continue a run "
                "in another process, give it checkpoint= and repeat the call with a larger n_samples."
            )
        return self._continuation(self, n)

    def sample(self, n: int | None = None) -> Draws:
        """The draws of all chains together, by name: every one, or `n` spread evenly over the run."""
        return Draws(self.flat[evenly_spaced(self.n_samples * self.n_chains, n)], self.variables, self.target)

    def diagnose(self) -> Diagnosis:
        """What is wrong with these draws, if anything, and what to try next."""
        return shortcuts.diagnose(self)

    def plot(self, pars: Names = None, *, ax: Canvas = None) -> Figure:
        """Short for `cn.plots.trace`."""
        return shortcuts.trace(self, pars, ax=ax)

    def to_pandas(self) -> pd.DataFrame:
        """One row for each draw, indexed by chain and draw, and one column for each parameter."""
        import pandas as pd

        index = pd.MultiIndex.from_product([range(self.n_chains), range(self.n_samples)], names=SAMPLE_DIMS)
        return pd.DataFrame(self.draws.swapaxes(0, 1).reshape(-1, self.dim), index=index, columns=self.names)
