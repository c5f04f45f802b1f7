"""Where a plain function's pointwise log likelihood is found."""

from collections.abc import Callable

import numpy as np

from cobnut.results.draws import Draws
from cobnut.results.fit import POINTWISE_NAMES, Fit
from cobnut.support.text import unknown_name
from cobnut.target.spaces import Space
from cobnut.workflow.applying import Applied
from cobnut.workflow.blocks import Evaluate

Source = str | Callable[..., object] | None

_N_TRIED = 200
_HOW = (
    "Let it return `log_density, {'log_likelihood': terms}`, with one term for each observation, or pass "
    "log_likelihood= a function of the parameters that gives those. If the result was loaded without "
    "its model, cn.load warned why, as for functions=."
)


def terms_of(
    result: object, draws: Draws, kept: np.ndarray | slice | None, source: Source, caller: str
) -> tuple[Evaluate, np.ndarray]:
    """What gives the terms, and the rows that it takes. `kept` says which of a fit's draws these are."""
    if callable(source):
        return Applied(draws, source, ()), draws.flat
    if isinstance(result, Fit) and kept is not None:
        terms = _chosen(result.derived, source, caller, 2)
        flat = terms.reshape(result.n_samples * result.n_chains, -1)
        rows = np.arange(len(flat))[kept]
        if source is None and not isinstance(result.derived, dict):
            _require_part_of(result.lp.ravel(), flat, caller)
        return lambda some: flat[some], rows

    def evaluate(some: np.ndarray) -> np.ndarray:
        derived = draws.target.derived(some) if draws.target else None
        return _chosen(derived, source, caller, 1).reshape(len(some), -1)

    terms = evaluate(tried := draws.flat[:_N_TRIED])
    if source is None and draws.target and not isinstance(draws.target.derived(tried[0]), dict):
        density = draws.target.density(Space.NATURAL)
        _require_part_of(np.array([density.function(x) for x in density.from_user(tried)]), terms, caller)
    return evaluate, draws.flat


def _chosen(
    derived: np.ndarray | dict[str, np.ndarray] | None, name: str | None, caller: str, n_axes: int
) -> np.ndarray:
    if name is not None:
        if not isinstance(derived, dict) or name not in derived:
            raise ValueError(
                unknown_name("derived value", name, derived if isinstance(derived, dict) else ())
            )
        terms = derived[name]
    elif isinstance(derived, dict) and (found := [each for each in POINTWISE_NAMES if each in derived]):
        terms = derived[found[0]]
    elif isinstance(derived, np.ndarray):
        terms = derived
    else:
        raise ValueError(
            f"{caller} needs a result from a cn.Model, or a pointwise log likelihood: a plain function "
            f"does not say which of its terms are observations. {_HOW}"
        )
    if terms.ndim == n_axes:
        raise ValueError(f"{caller} needs the log likelihood of each observation, and not their sum. {_HOW}")
    return terms


def _require_part_of(log_density: np.ndarray, terms: np.ndarray, caller: str) -> None:
    """An array with no name might be anything. It is taken only if the log density follows its sum."""
    totals = terms.sum(axis=1)
    if not np.var(log_density - totals) < 0.25 * np.var(totals):
        raise ValueError(
            f"{caller} cannot tell that what the function returns after its log density is a pointwise log "
            f"likelihood. {_HOW}"
        )
