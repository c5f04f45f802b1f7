"""How much the posterior would move if the prior, or the likelihood, were a little stronger or weaker."""

import numpy as np

from cobnut.results.draws import Seed
from cobnut.results.tables.precis import Result, choose, without_repeats
from cobnut.results.tables.table import Table
from cobnut.support.text import Names, as_list, listing, unknown_name
from cobnut.workflow.blocks import draws_of, model_of

_POWERS = (1 / 1.01, 1.01)
_THRESHOLD = 0.05
# By whether the prior's and the likelihood's figures pass the threshold.
_DIAGNOSES = {(True, True): "prior-data conflict", (True, False): "strong prior, weak likelihood"}


def _shifts(columns: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    from arviz_stats.base import array_stats

    if np.ptp(log_density) == 0:  # a flat density is the same at any power
        return np.zeros(len(columns))
    logs = [array_stats.power_scale_lw(log_density[None], power, axis=(0, 1)) for power in _POWERS]
    lower, upper = (np.exp(each - each.max()) for each in logs)
    return np.array(
        [array_stats.power_scale_sense(x[None], lower, upper, *_POWERS) if np.ptp(x) else 0 for x in columns]
    )


def sensitivity(
    result: Result, *, priors: Names = None, pars: Names = None, depth: int | None = 1, seed: Seed = None
) -> Table:
    """How far each parameter's posterior moves as the prior, or the likelihood, is raised to a power.

    The method is that of Kallioinen and others (2024), and needs no new fit. A figure above 0.05 counts.

    Args:
        priors: The parameters whose priors are scaled. By default, those whose priors have no parameters
            in them: a population of effects is part of the model's structure.
        pars: The parameters to show, as in `precis`; so is `depth`.
    """
    draws = draws_of(result, None, seed)
    model = model_of(draws, "sensitivity")
    by_prior, likelihood = model.log_densities(draws.flat)
    scaled = (
        [name for name in by_prior if name not in model.multilevel] if priors is None else as_list(priors)
    )
    for name in scaled:
        if name not in by_prior:
            raise ValueError(unknown_name("prior", name, by_prior))
    prior = sum((by_prior[name] for name in dict.fromkeys(scaled)), np.zeros(len(likelihood)))
    if not np.isfinite(prior + likelihood).all():
        raise ValueError("Some draws have no density in the model, so they cannot be weighted. Use cn.nuts.")
    chosen, notes = choose(draws.variables, pars, depth, draws.target)
    chosen = without_repeats(draws, chosen, as_list(pars or []))
    figures = {
        name: _shifts(draws.flat.T[chosen], part)
        for name, part in {"prior": prior, "likelihood": likelihood}.items()
    }
    passes = np.column_stack(list(figures.values())) >= _THRESHOLD
    return Table(
        [draws.names[index] for index in chosen],
        {**figures, "diagnosis": [_DIAGNOSES.get(tuple(row), "") for row in passes.tolist()]},
        notes=[*notes, f"The priors of {listing(scaled) or 'no parameter'} were scaled."],
        formats=dict.fromkeys(figures, ".3f"),
    )
