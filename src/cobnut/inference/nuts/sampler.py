"""`cn.nuts`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut.inference.nuts.adaptation import stan
from cobnut.inference.nuts.adaptation.auto import AutoWarmup
from cobnut.inference.nuts.adaptation.stages import MAX_TREEDEPTH, Warmup
from cobnut.inference.nuts.chain import NutsChain
from cobnut.inference.nuts.kernel import STAT_TYPES
from cobnut.inference.runner.chain import Chain, Sampler
from cobnut.inference.runner.run import Run
from cobnut.results.fit import Fit
from cobnut.support.arguments import flag, positive, whole
from cobnut.target.build import Fittable, as_target
from cobnut.target.density import Density
from cobnut.target.target import Target

if TYPE_CHECKING:
    from concurrent.futures import Executor

MAX_WARMUP = 10_000_000


class Nuts(Sampler):
    method = "nuts"
    stat_types = STAT_TYPES
    needs_gradient = True

    def __init__(self, target: Target, options: dict[str, Any]) -> None:
        target.require_continuous("nuts")
        self.target = target.within_walls
        self.options = options

    @property
    def density(self) -> Density:
        return self.target.unconstrained

    @cached_property
    def warmup(self) -> Warmup:
        n_warmup = self.options["n_warmup"]
        length = stan.DEFAULT_LENGTH if n_warmup is None else n_warmup
        if not self.options["adapt_mass"] or length < stan.SHORTEST:
            return stan.step_size_only(length)
        if self.options["adaptation"] == "stan":
            return stan.StanWarmup(length)
        return AutoWarmup(
            n_warmup, self.density.dim, self.density.program.cost, self.options["target_accept"]
        )

    @property
    def expected_warmup(self) -> int:
        return self.warmup.length

    def chain_maker(self) -> Callable[[np.ndarray, np.random.SeedSequence], Chain]:
        return partial(
            NutsChain,
            self.density.program,
            warmup=self.warmup,
            max_treedepth=self.options["max_treedepth"],
            target_accept=self.options["target_accept"],
            initial_step=self.options["step_size"],
        )


def nuts(
    f: Fittable,
    theta0: Any = None,
    n_warmup: int | None = None,
    n_samples: int = 1000,
    n_chains: int | None = None,
    seed: int | None = None,
    *,
    data: Any = None,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
    lower: Any = None,
    upper: Any = None,
    max_treedepth: int = 10,
    target_accept: float = 0.8,
    step_size: float = 1.0,
    adapt_mass: bool = True,
    adaptation: str = "auto",
    n_threads: int | None = None,
    progress: bool | None = None,
    save_warmup: bool = False,
    thin: int = 1,
    keep: str | Iterable[str] | None = None,
    min_ess: float | None = None,
    max_samples: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: "Executor | None" = None,
) -> Fit:
    """Draw from a posterior with the No-U-Turn sampler.

    Args:
        f: A log posterior `f(theta, *args, **kwargs)`, a `Model` or a `Target`.
        theta0: The start, for a function: a vector, one row per chain, or a dict.
        n_warmup: Tuning iterations per chain. By default as many as the posterior needs, or 1000
            with `adaptation="stan"`. With 0, `step_size` is used as it is.
        n_samples: Draws stored per chain.
        n_chains: 4, unless `theta0` has a row for each chain.
        seed: The same seed gives the same draws for any `n_threads`. The fit records a random one.
        data: Short for `args=(data,)`.
        names, lower, upper: Names and bounds for the elements of a vector `theta0`.
        max_treedepth: A trajectory has fewer than `2 ** max_treedepth` leapfrog steps.
        target_accept: The mean acceptance that warm-up aims for. Raise it against divergences.
        step_size: Where the search for a step size starts.
        adapt_mass: Whether warm-up fits the metric too.
        adaptation: "auto" fits a diagonal, low-rank or dense metric to draws and gradients. "stan"
            fits a diagonal one in Stan's windows.
        n_threads: By default, the usable cores.
        progress: By default a bar shows in a terminal or a notebook.
        save_warmup: Whether to keep the warm-up's draws, as `fit.warmup`.
        thin: Iterations per stored draw.
        keep: The parameters to store. By default, all.
        min_ess: Go on until every bulk and tail effective sample size reaches this.
        max_samples: The cap on draws per chain for `min_ess`; by default 20 times `n_samples`.
        checkpoint: A folder to save the run in as it goes. The same call resumes from it.
        executor: A `concurrent.futures.Executor` to run the chains on.

    Warns with `SamplingWarning` if the draws cannot be trusted. Ctrl-C raises `Interrupted`, which
    holds the draws so far.
    """
    if adaptation not in ("auto", "stan"):
        raise ValueError(f'adaptation must be "auto" or "stan", not {adaptation!r}')
    options = {
        "n_warmup": None if n_warmup is None else whole("n_warmup", n_warmup, 0, MAX_WARMUP),
        "max_treedepth": whole("max_treedepth", max_treedepth, 1, MAX_TREEDEPTH),
        "target_accept": positive("target_accept", target_accept, below=1),
        "step_size": positive("step_size", step_size),
        "adapt_mass": flag("adapt_mass", adapt_mass),
        "adaptation": adaptation,
    }
    target = as_target(f, theta0, data=data, args=args, kwargs=kwargs, names=names, lower=lower, upper=upper)
    return Run(
        Nuts(target, options),
        n_samples=n_samples,
        n_chains=n_chains,
        seed=seed,
        n_threads=n_threads,
        progress=progress,
        save_warmup=save_warmup,
        thin=thin,
        keep=keep,
        min_ess=min_ess,
        max_samples=max_samples,
        checkpoint=checkpoint,
        executor=executor,
    ).complete()
