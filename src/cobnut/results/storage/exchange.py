"""Results as ArviZ's groups."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from cobnut import __version__
from cobnut.results.fit import POINTWISE_NAMES, SAMPLE_DIMS, Fit
from cobnut.support.text import printable
from cobnut.target.model_protocol import row_numbers
from cobnut.target.variables import Label, Variables

if TYPE_CHECKING:
    import xarray as xr

    from cobnut.results.estimate import Estimate
    from cobnut.target.model_protocol import GenerativeModel

MAX_POINTWISE_VALUES = 250_000_000
ARVIZ_STATS = {
    "accept_stat": "acceptance_rate",
    "treedepth": "tree_depth",
    "n_leapfrog": "n_steps",
    "divergent": "diverging",
}


def to_arviz(result: Fit | Estimate, log_likelihood: bool) -> object:
    from importlib import import_module, metadata

    import xarray as xr

    groups = arviz_groups(result, log_likelihood)
    # ArviZ 1 takes a DataTree. ArviZ 0, which is all that Python 3.11 can install, takes only its own class.
    if any(found.version.startswith("0.") for found in metadata.distributions(name="arviz")):
        return import_module("arviz").InferenceData(**groups)
    return xr.DataTree.from_dict(groups)


def pointwise_size(result: Fit | Estimate) -> int:
    """How many values the log_likelihood group would have."""
    if (terms := _own_terms(result)) is not None:
        return terms.size
    outcomes = result.model.outcomes.values() if result.model else ()
    return int(result.draws.shape[0] * result.draws.shape[1] * sum(len(values) for values in outcomes))


def _own_terms(result: Fit | Estimate) -> np.ndarray | None:
    """The pointwise log likelihood that a function returned by name."""
    derived = result.derived if isinstance(result, Fit) and isinstance(result.derived, dict) else {}
    return next((derived[name] for name in POINTWISE_NAMES if name in derived), None)


def arviz_groups(result: Fit | Estimate, log_likelihood: bool) -> dict[str, xr.Dataset]:
    if isinstance(result, Fit):
        groups = _sampler_groups(result, "")
        if result.warmup is not None and result.warmup.n_samples:
            groups |= _sampler_groups(result.warmup, "warmup_")
    else:
        groups = {"posterior": _posterior(result.draws, result.default_draws.variables)}
    if result.model is not None:
        groups |= _model_groups(result, result.model, log_likelihood)
    elif log_likelihood and (terms := _own_terms(result)) is not None:
        by_chain = terms.reshape(*terms.shape[:2], -1).swapaxes(0, 1)
        arrays = {"terms": ([*SAMPLE_DIMS, "terms_dim_0"], by_chain)}
        groups["log_likelihood"] = _dataset(arrays, {}, by_chain.shape)
    return groups


def safe_names(names: Iterable[str], taken: Iterable[str] = SAMPLE_DIMS) -> dict[str, str]:
    """For each name, a distinct one that netCDF accepts. Nearly always it is the same."""
    used, safe = set(taken), {}
    for name in names:
        candidate = re.sub(r"[/\x00-\x1f\x7f]|^\W|\s$|^$", "_", name)
        while candidate in used:
            candidate += "_"
        used.add(candidate)
        safe[name] = candidate
    return safe


def _dataset(
    arrays: Mapping[str, object], coords: Mapping[str, object], shape: tuple[int, ...] = ()
) -> xr.Dataset:
    import xarray as xr

    counters = {dim: np.arange(length) for dim, length in zip(SAMPLE_DIMS, shape, strict=False)}
    attrs = {"inference_library": "cobnut", "inference_library_version": __version__}
    return xr.Dataset(arrays, counters | dict(coords), attrs)


def _posterior(draws: np.ndarray, variables: Variables) -> xr.Dataset:
    by_chain = draws.swapaxes(0, 1)
    names = safe_names(variable.name for variable in variables)
    arrays, coords = {}, dict[str, tuple[Label, ...]]()
    for variable in variables:
        dims = list(SAMPLE_DIMS)
        for wanted, labels in zip(variable.dims, variable.coords, strict=True):
            # Variables share an axis only if they agree on its labels, and none may have one twice.
            clashing = [dim for dim, others in coords.items() if others != labels]
            dims.append(safe_names([wanted], [*names.values(), *dims, *clashing])[wanted])
            coords[dims[-1]] = labels
        arrays[names[variable.name]] = (dims, variables.select(by_chain, variable.name))
    return _dataset(arrays, {dim: _storable(labels) for dim, labels in coords.items()}, by_chain.shape)


def _storable(labels: tuple[Label, ...]) -> np.ndarray:
    """netCDF's text cannot hold a NUL or half of a surrogate pair."""
    return np.array([printable(label) if isinstance(label, str) else label for label in labels])


def _sampler_groups(fit: Fit, prefix: str) -> dict[str, xr.Dataset]:
    shape = (fit.n_chains, fit.n_samples)
    stats = {ARVIZ_STATS.get(name, name): (SAMPLE_DIMS, values.T) for name, values in fit.stats.items()}
    if "step_size" in fit.tuning and "step_size" not in stats and not prefix:
        stats["step_size"] = (SAMPLE_DIMS, np.broadcast_to(fit.tuning["step_size"][:, None], shape))
    return {
        f"{prefix}posterior": _posterior(fit.draws, fit.variables),
        f"{prefix}sample_stats": _dataset(stats, {}, shape),
    }


def _model_groups(
    result: Fit | Estimate, model: GenerativeModel, log_likelihood: bool
) -> dict[str, xr.Dataset]:
    outcomes = model.outcomes
    names = safe_names(outcomes)
    axes = {
        name: [f"{names[name]}_dim_{axis}" for axis in range(values.ndim)]
        for name, values in outcomes.items()
    }
    coords = {
        dim: np.arange(1, length + 1)
        for name, values in outcomes.items()
        for dim, length in zip(axes[name], values.shape, strict=True)
    }
    coords |= {axes[name][0]: rows for name, rows in row_numbers(model).items()}
    observed = {names[name]: (axes[name], values) for name, values in outcomes.items()}
    groups = {"observed_data": _dataset(observed, coords)} if observed else {}
    if log_likelihood and observed and not result.absent_parameters:
        if (size := pointwise_size(result)) > MAX_POINTWISE_VALUES:
            raise ValueError(
                f"The log likelihood would take {size * 8 / 1e9:.1f} GB. Pass log_likelihood=False; "
                "cn.psis and cn.waic work without holding it."
            )
        variables = result.variables if isinstance(result, Fit) else result.default_draws.variables
        by_chain = variables.leading(model.variables, result.draws)[1].swapaxes(0, 1)
        terms = {
            names[name]: ([*SAMPLE_DIMS, axes[name][0]], values.reshape(*by_chain.shape[:2], -1))
            for name, values in model.pointwise(by_chain.reshape(-1, by_chain.shape[2])).items()
        }
        rows = {dims[-1]: coords[dims[-1]] for dims, _ in terms.values()}
        groups["log_likelihood"] = _dataset(terms, rows, by_chain.shape)
    return groups
