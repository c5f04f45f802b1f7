"""`cn.metropolis`."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cobnut.inference.metropolis.chain import MetropolisChain
from cobnut.inference.metropolis.kernel import CALLBACK
from cobnut.inference.metropolis.plan import Plan
from cobnut.inference.runner.chain import Chain, Sampler
from cobnut.inference.runner.run import Run
from cobnut.results.fit import Fit
from cobnut.support.arguments import whole
from cobnut.target.build import Fittable, as_target
from cobnut.target.density import Density
from cobnut.target.foreign import compiled_or_plain
from cobnut.target.target import Target

if TYPE_CHECKING:
    from concurrent.futures import Executor


class Metropolis(Sampler):
    method = "metropolis"
    stat_types: ClassVar[dict[str, type]] = {"lp": np.float64}
    needs_gradient = False

    def __init__(self, target: Target, proposals: Any, n_warmup: int, n_debug: float) -> None:
        self.target = target = target.within_walls if proposals is None else target
        self._uncompiled = target.unconstrained if proposals is None else target.natural_measure
        self._plan = plan = Plan(proposals, self._uncompiled)
        self._n_debug = n_debug
        texts = [str(plan.moves[move].proposal or "tuned") for move in plan.owners]
        self.options = {"n_warmup": n_warmup, "components": plan.names, "proposals": texts}

    @cached_property
    def density(self) -> Density:
        return compiled_or_plain(self._uncompiled, gradient=False)

    @property
    def expected_warmup(self) -> int:
        return int(self.options["n_warmup"])

    @property
    def calls_python(self) -> bool:
        return super().calls_python or any(p and p.kind == CALLBACK for _, p in self._plan.moves)

    def chain_maker(self) -> Callable[[np.ndarray, np.random.SeedSequence], Chain]:
        program, n_warmup = self.density.program, self.options["n_warmup"]
        return partial(MetropolisChain, program, plan=self._plan, n_warmup=n_warmup, n_debug=self._n_debug)


def metropolis(
    f: Fittable,
    theta0: Any = None,
    n_warmup: int = 2000,
    n_samples: int = 5000,
    n_chains: int | None = None,
    seed: int | None = None,
    *,
    data: Any = None,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    names: Sequence[str] | None = None,
    lower: Any = None,
    upper: Any = None,
    proposals: Any = None,
    thin: int = 1,
    debug: bool | int = False,
    n_threads: int | None = None,
    progress: bool | None = None,
    save_warmup: bool = False,
    keep: str | Iterable[str] | None = None,
    min_ess: float | None = None,
    max_samples: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    executor: "Executor | None" = None,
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
    target = as_target(f, theta0, data=data, args=args, kwargs=kwargs, names=names, lower=lower, upper=upper)
    return Run(
        Metropolis(target, proposals, whole("n_warmup", n_warmup, 0), n_debug),
        n_samples=n_samples,
        n_chains=n_chains,
        seed=seed,
        n_threads=n_threads,
        progress=False if n_debug else progress,
        save_warmup=save_warmup,
        thin=thin,
        keep=keep,
        min_ess=min_ess,
        max_samples=max_samples,
        checkpoint=checkpoint,
        executor=executor,
    ).complete()
