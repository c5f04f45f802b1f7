"""`cn.metropolis`."""

from __future__ import annotations

import math
from functools import cached_property, partial
from typing import Unpack

import numpy as np

from cobnut.inference.methods import METHODS, MethodName
from cobnut.inference.metropolis.chain import MetropolisChain
from cobnut.inference.metropolis.kernel import CALLBACK, STAT_TYPES
from cobnut.inference.metropolis.plan import SweepPlan
from cobnut.inference.metropolis.proposals import Proposals
from cobnut.inference.options import RUN_DEFAULTS, SamplerOptions
from cobnut.inference.runner.chain import ChainMaker, Sampler
from cobnut.inference.runner.run import Run
from cobnut.results.fit import Fit
from cobnut.support.arguments import refuse_others, spelt_out, those_of, whole
from cobnut.target.build import Fittable, as_target
from cobnut.target.density import Density
from cobnut.target.foreign import compiled_or_plain
from cobnut.target.layout import Start
from cobnut.target.options import FunctionOptions
from cobnut.target.target import Target


class Metropolis(Sampler):
    method = MethodName.metropolis
    stat_types = STAT_TYPES
    needs_gradient = False

    def __init__(self, target: Target, proposals: Proposals, n_warmup: int, n_debug: float) -> None:
        self.target = target = target.within_walls if proposals is None else target
        self._uncompiled = target.density(*METHODS[self.method].densities(proposals is not None)[0])
        self._plan = plan = SweepPlan(proposals, self._uncompiled)
        self.expected_warmup, self._n_debug = n_warmup, n_debug
        texts = [str(plan.moves[move].proposal or "tuned") for move in plan.owners]
        self.options = {"n_warmup": n_warmup, "components": plan.names, "proposals": texts}

    @cached_property
    def density(self) -> Density:
        return compiled_or_plain(self._uncompiled, gradient=False)

    @property
    def calls_python(self) -> bool:
        return super().calls_python or any(p and p.kind == CALLBACK for _, p in self._plan.moves)

    def facts_about(self, fit: Fit, positions: list[np.ndarray]) -> dict[str, object]:
        names, columns = self._plan.names, {name: column for column, name in enumerate(fit.names)}
        stored = [k for k in np.flatnonzero(self.density.integer) if names[k] in columns]
        still = [k for k in stored if np.ptp(fit.draws[:, :, columns[names[k]]]) == 0]
        if not still:
            return {}
        from cobnut.inference.metropolis.fixed_values import fixed_by_density

        return {
            "fixed_by_data": [names[k] for k in fixed_by_density(self.density, positions, np.array(still))]
        }

    def chain_maker(self) -> ChainMaker:
        program, n_warmup = self.density.program, self.expected_warmup
        return partial(MetropolisChain, program, plan=self._plan, n_warmup=n_warmup, n_debug=self._n_debug)


@spelt_out(SamplerOptions, **RUN_DEFAULTS)
def metropolis(
    f: Fittable,
    theta0: Start | None = None,
    n_warmup: int = 2000,
    n_samples: int = 5000,
    n_chains: int | None = None,
    seed: int | None = None,
    *,
    proposals: Proposals = None,
    debug: bool | int = False,
    **options: Unpack[SamplerOptions],
) -> Fit:
    """Draw from a posterior by component-wise Metropolis-Hastings. It needs no gradient.

    Args:
        n_warmup: Sweeps that are dropped, and in which any proposals left to the sampler are tuned.
        n_samples: Draws stored per chain, one for every `thin` sweeps.
        proposals: From `cn.proposals`: one for all components, a list in their order, or a dict by
            name. They are used as they are, on the user's scale. Components without one (None in a
            list) get a walk that is tuned during warm-up.
        debug: Print each step of the first chain; or with a number, of that many sweeps.

    The other arguments are those of `nuts`. The fit has `accept_rate`, (dim, n_chains). A function
    that cannot be compiled runs as plain Python, after a warning.
    """
    n_debug = (math.inf if debug else 0) if isinstance(debug, bool) else whole("debug", debug, 0)
    refuse_others(metropolis, options)
    target = as_target(f, theta0, **those_of(FunctionOptions, options))
    if n_debug:
        options["progress"] = False
    sampler = Metropolis(target, proposals, whole("n_warmup", n_warmup, 0), n_debug)
    return Run(sampler, n_samples, n_chains, seed, options).complete()
