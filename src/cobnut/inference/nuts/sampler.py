"""`cn.nuts`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from cobnut.inference.methods import METHODS, MethodName
from cobnut.inference.nuts.adaptation import stan
from cobnut.inference.nuts.adaptation.auto import AutoWarmup
from cobnut.inference.nuts.adaptation.stages import MAX_TREEDEPTH, Warmup
from cobnut.inference.nuts.chain import NutsChain
from cobnut.inference.nuts.kernel import STAT_TYPES
from cobnut.inference.options import RUN_DEFAULTS, SamplerOptions
from cobnut.inference.runner.chain import Chain, ChainMaker, Findings, Sampler
from cobnut.inference.runner.run import Run
from cobnut.results.fit import Fit
from cobnut.support.arguments import flag, optional, positive, refuse_others, spelt_out, those_of, whole
from cobnut.target.build import Fittable, as_target
from cobnut.target.density import Density
from cobnut.target.foreign import compiled_or_plain
from cobnut.target.layout import Start
from cobnut.target.options import FunctionOptions
from cobnut.target.target import Target

if TYPE_CHECKING:
    from cobnut.inference.nuts.guided import Mode
    from cobnut.target.evaluator import Gradients
    from cobnut.target.hierarchy.program import HierarchyMap

MAX_WARMUP = 10_000_000


@dataclass
class Nuts(Sampler):
    method = MethodName.nuts
    stat_types = STAT_TYPES
    needs_gradient = True

    target: Target
    n_warmup: int | None
    max_treedepth: int
    target_accept: float
    step_size: float
    adapt_mass: bool
    adaptation: str
    reparametrise: bool
    find_modes: bool

    def __post_init__(self) -> None:
        self.options = {name: value for name, value in vars(self).items() if name != "target"}
        self.target.require_continuous(self.method.name)
        self.target = self.target.within_walls
        self.looks_around = self.find_modes
        self._modes: list[Mode] = []

    @cached_property
    def density(self) -> Density:
        return compiled_or_plain(self.target.density(*METHODS[self.method].densities()[0]), must_repeat=True)

    def _warmup(self, cost: int) -> Warmup:
        length = stan.DEFAULT_LENGTH if self.n_warmup is None else self.n_warmup
        if not self.adapt_mass or length < stan.SHORTEST:
            return stan.step_size_only(length)
        if self.adaptation == "stan":
            return stan.StanWarmup(length)
        is_hierarchy = self._map is not None or self.density.coordinates.has_effects
        return AutoWarmup(self.n_warmup, self.density.dim, cost, self.target_accept, is_hierarchy)

    @property
    def _map(self) -> HierarchyMap | None:
        return self.target.hierarchy.map if self.reparametrise and self.density.compiled else None

    def search(
        self, chains: Sequence[Chain], n_iterations: int, rng: np.random.Generator
    ) -> Callable[[], Findings]:
        from cobnut.inference.nuts.survey import survey

        inner: list[Any] = [getattr(chain, "inner", chain) for chain in chains]  # of a mapped chain
        outlooks = [chain.outlook(n_iterations) for chain in inner]
        return partial(survey, self.target, self.density, self._map, outlooks, rng)

    def adopt(self, findings: Findings) -> None:
        super().adopt(findings)
        self._modes = [
            (np.array(centre), np.array(factor), weight) for centre, factor, weight in findings.fresh_start
        ]

    def chain_maker(self) -> ChainMaker:
        hierarchy, periods, modes = self._map, self.density.coordinates.periods, self._modes
        kind: Callable[..., Chain] = NutsChain
        if len(modes) > 1 or periods.any():
            from cobnut.inference.nuts.guided import GuidedChain, atlas_of

            middle = hierarchy.reference if hierarchy else np.zeros(len(periods))
            kind = partial(GuidedChain, atlas_of(periods, middle, modes if len(modes) > 1 else ()))
        if len(modes) == 1:
            kind = partial(_starting_at, kind, modes[0][0])
        program = self.density.program
        warmup = self._warmup(program.cost + (hierarchy.cost if hierarchy else 0))
        self.expected_warmup = warmup.length
        make = partial(
            kind,
            warmup=warmup,
            max_treedepth=self.max_treedepth,
            target_accept=self.target_accept,
            initial_step=self.step_size,
            may_reflect=isinstance(warmup, AutoWarmup) and self.density.compiled is not None,
        )
        if hierarchy is None:
            return partial(make, program)
        from cobnut.inference.nuts.mapped import MappedChain

        return partial(MappedChain, make, hierarchy.around(program))


def _starting_at(
    make: Callable[..., Chain],
    start: np.ndarray,
    program: Gradients,
    _: np.ndarray,
    *rest: object,
    **options: object,
) -> Chain:
    return make(program, start, *rest, **options)


@spelt_out(SamplerOptions, **RUN_DEFAULTS)
def nuts(
    f: Fittable,
    theta0: Start | None = None,
    n_warmup: int | None = None,
    n_samples: int = 1000,
    n_chains: int | None = None,
    seed: int | None = None,
    *,
    max_treedepth: int = 10,
    target_accept: float = 0.8,
    step_size: float = 1.0,
    adapt_mass: bool = True,
    adaptation: str = "auto",
    reparametrise: bool | None = None,
    find_modes: bool = True,
    **options: Unpack[SamplerOptions],
) -> Fit:
    """Draw from a posterior with the No-U-Turn sampler.

    Args:
        f: A log posterior `f(theta, *args, **kwargs)`, a `Model` or a `Target`.
        theta0: The start: a vector, one row per chain, or a dict. A function needs it; a `Target`
            starts there in place of its own.
        n_warmup: Tuning iterations per chain. By default as many as the posterior needs, or 1000
            with `adaptation="stan"` or `adapt_mass=False`. With 0, `step_size` is used as it is.
        n_samples: Draws stored per chain.
        n_chains: 4, unless `theta0` has a row for each chain.
        seed: The same seed gives the same draws for any `n_threads`. The fit records a random one.
        data, args, kwargs: Passed to the function. `data=d` is short for `args=(d,)`.
        names, lower, upper: Names and bounds for the elements of a vector `theta0`.
        fixed: Values at which to hold parameters or elements, as in `{"sigma": 1, "a[north]": 0}`.
        max_treedepth: A trajectory has fewer than `2 ** max_treedepth` leapfrog steps.
        target_accept: The mean acceptance that warm-up aims for. Raise it against divergences.
        step_size: Where the search for a step size starts.
        adapt_mass: Whether warm-up fits the metric too.
        adaptation: "auto" fits a diagonal, low-rank or dense metric to draws and gradients. "stan"
            fits a diagonal one in Stan's windows.
        reparametrise: Whether a hierarchy may be sampled in coordinates that remove its funnels and
            correlations. By default it may, except that a function needs the "auto" metric to be fitted.
            Draws are of your parameters either way, and `explain()` says what was chosen.
        find_modes: Whether to search for other modes after an "auto" warm-up, and jump between any that
            have real mass. `fit.modes` then lists them.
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
    refuse_others(nuts, options)
    n_warmup = optional(whole, "n_warmup", n_warmup, 0, MAX_WARMUP)
    adapt_mass = flag("adapt_mass", adapt_mass)
    target = as_target(f, theta0, **those_of(FunctionOptions, options))
    is_auto = adaptation == "auto" and adapt_mass and (n_warmup is None or n_warmup >= stan.SHORTEST)
    if reparametrise is None:
        reparametrise = target.model is not None or is_auto
    sampler = Nuts(
        n_warmup=n_warmup,
        max_treedepth=whole("max_treedepth", max_treedepth, 1, MAX_TREEDEPTH),
        target_accept=positive("target_accept", target_accept, below=1),
        step_size=positive("step_size", step_size),
        adapt_mass=adapt_mass,
        adaptation=adaptation,
        reparametrise=flag("reparametrise", reparametrise),
        find_modes=flag("find_modes", find_modes) and is_auto,
        target=target,
    )
    return Run(sampler, n_samples, n_chains, seed, options).complete()
