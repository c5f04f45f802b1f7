"""The model of a file in format 1, with what its lines then left unsaid made explicit."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from cobnut.data.columns import all_plain, as_column, is_text, plain
from cobnut.data.dataset import Dataset
from cobnut.data.readings import Column
from cobnut.model.errors import ModelError
from cobnut.model.languages.tilde import parse
from cobnut.model.model import Model
from cobnut.model.resolve.names import Names
from cobnut.results.storage.exchange import safe_names
from cobnut.results.storage.format_1_lines import as_fitted, repaired
from cobnut.target.model_protocol import ModelWarning
from cobnut.target.variables import Label, Variables

if TYPE_CHECKING:
    import xarray as xr

_MOST_REPAIRS = 100


def respell_levels(record: dict[str, Any]) -> None:
    """Spell the levels of format 1 as those of new data now are, unless that would merge or reorder them."""
    stored = record["model"]
    texts = {name: values for name, values in stored["data"].items() if is_text(values)}
    spellings = {old: plain(old) for values in texts.values() for old in set(values.ravel().tolist())}
    if any(a >= b for a, b in pairwise(spellings[old] for old in sorted(spellings))):
        return
    stored["data"] |= {name: all_plain(values) for name, values in texts.items()}
    for variable in record["variables"]:
        variable["coords"] = [
            [plain(x) if isinstance(x, str) else x for x in axis] for axis in variable["coords"]
        ]


def _orders(stored: dict[str, Any], variables: Variables) -> dict[str, list[Label]]:
    """The order that the levels had in the fit. A declared order of numbers counted only for those."""
    declared, orders = stored["options"].get("levels", {}), {}
    axes = [(dim, list(labels)) for v in variables for dim, labels in zip(v.dims, v.coords, strict=True)]
    for name, values in stored["data"].items():
        if is_text(values) or name in declared:
            present = set(np.ravel(values).tolist())
            # The levels of two columns, as of home and away, go under the name of the first.
            fitted = [
                labels for dim, labels in axes if present <= {*labels} and (is_text(values) or dim == name)
            ]
            own = [labels for labels in fitted if len(labels) == len(present)] or fitted
            orders[name] = (is_text(values) and declared.get(name)) or next(iter(own), [])
    return {name: order for name, order in orders.items() if order}


def _built(
    stored: dict[str, Any], functions: Mapping[str, Callable[..., object]], variables: Variables
) -> Model:
    # Its text is taken as it stands, since levels that only the spelling kept apart have draws of their own.
    columns = {name: Column(as_column(values)) for name, values in stored["data"].items()}
    options = stored["options"] | {"levels": _orders(stored, variables)}
    text = as_fitted(stored["text"])

    def attempt() -> Model:
        with suppress(ModelError):
            return Model(text, Dataset(columns), functions=functions, **options)
        # Each column goes under its name in the text, which may have only resembled its own.
        spelt = Names(parse(text), Dataset(columns), options.get("start", ())).columns
        levels = {name: options["levels"][c] for name, c in spelt.items() if c in options["levels"]}
        data = Dataset({name: columns[column] for name, column in spelt.items()})
        return Model(text, data, functions=functions, **(options | {"levels": levels}))

    for _ in range(_MOST_REPAIRS):
        try:
            return attempt()
        except ModelError as error:
            if text == (text := repaired(text, error)):
                raise
    return attempt()


def first_draw(tree: xr.DataTree) -> dict[str, dict[str, np.ndarray]]:
    """Of the parameters and of the pointwise log likelihood, as far as the file has them."""
    groups = (name for name in ("posterior", "log_likelihood") if name in tree.children)
    return {g: {str(name): np.asarray(x[0, 0]) for name, x in tree[g].data_vars.items()} for g in groups}


def _has_its_likelihood(model: Model, variables: Variables, draw: dict[str, dict[str, np.ndarray]]) -> bool:
    if "log_likelihood" not in draw or any(v.name not in variables for v in model.variables):
        return True
    names, outcomes = safe_names(v.name for v in variables), safe_names(model.outcomes)
    point = np.concatenate([np.ravel(draw["posterior"][names[v.name]]) for v in model.variables])
    for name, terms in model.pointwise(point[None]).items():
        then = draw["log_likelihood"].get(outcomes[name], np.empty(0))
        is_comparable = then.shape == terms[0].shape and not np.isnan(model.outcomes[name]).any()
        if is_comparable and not np.allclose(terms[0], then, rtol=1e-6, atol=1e-6, equal_nan=True):
            return False
    return True


def model_of(
    stored: dict[str, Any],
    functions: Mapping[str, Callable[..., object]],
    variables: Variables,
    draw: dict[str, dict[str, np.ndarray]],
) -> Model | None:
    """None, with a warning, if its lines were misread then. Their draws must not pass for the model's."""
    try:
        with warnings.catch_warnings(action="ignore", category=ModelWarning):
            model = _built(stored, functions, variables)
        now = model.target.outputs
        is_same = all(
            v.shape == now[v.name].shape if v.name in now else v.name.endswith("_impute") for v in variables
        )
        is_same = is_same and all(
            v.coords == variables[v.name].coords for v in model.variables if v.name in variables
        )
        if is_same and _has_its_likelihood(model, variables, draw):
            return model
        reason = "its lines were misread when it was fitted."
    except ModelError as error:
        reason = f"its lines are now refused. {error}"
    message = f"Loaded without its model, because {reason}\nFit it again to predict. The lines were:\n"
    warnings.warn(message + stored["text"], ModelWarning, stacklevel=4)
    return None
