"""The table that `cobnut predict` prints: a line for each new row."""

import re
from typing import cast

import numpy as np

from cobnut.cli.data_source import OpenData
from cobnut.data.columns import folded, is_text, missing_in
from cobnut.data.dataset import DataError, Dataset
from cobnut.results.tables.precis import Result
from cobnut.results.tables.table import Table, formats_for_spread
from cobnut.workflow.blocks import draws_of, model_of
from cobnut.workflow.predictions import Groups, link, sim

_N_DRAWS = 4000


def prediction_table(result: Result, data: OpenData, prob: float, seed: int | None, groups: str) -> Table:
    """The new rows' own columns, then the mean and interval of each linear model and each outcome."""
    model = model_of(draws_of(result, 1), "predict")
    fitted = model.dataset
    data.check_settings(fitted.names)
    explained = {folded(name) for outcome in model.outcomes for name in re.findall(r"[^\s()\[\],]+", outcome)}
    explained |= set(map(folded, model.group_columns if groups != "own" else ()))
    predictors = [name for name in fitted.names if folded(name) not in explained]
    new = data.complete_in(column for name in predictors for column in _columns_for(name, data.dataset))
    n_rows = max(map(new.length, data.contents.values), default=0) or 1
    rows_in_file = new.source_rows(np.arange(n_rows))
    columns = {
        name: _echo(name, new, fitted, np.asarray(values)[rows_in_file])
        for name, values in data.contents.values.items()
        if new.shape(name) == (n_rows,) and name not in data.settings
    }
    formats: dict[str, str | list[str]] = dict.fromkeys(columns, ".10g")
    has_predictions = False
    for predict in [link, sim] if model.links else [sim]:
        summary = predict(
            result, new, n=_N_DRAWS, seed=seed, summary=True, prob=prob, groups=cast(Groups, groups)
        )
        variables = np.array([label.rpartition("[")[0] for label in summary.labels])
        for name in dict.fromkeys(variables.tolist()):
            rows = np.flatnonzero(variables == name)
            if not name or len(rows) != n_rows:
                continue
            has_predictions = True
            for heading in [heading for heading in summary.columns if heading != "sd"]:
                columns[f"{name} {heading}"] = summary[heading][rows]
                formats[f"{name} {heading}"] = formats_for_spread(summary["mean"][rows], summary["sd"][rows])
    if not has_predictions:
        raise ValueError(f"The model predicts nothing that has one value for each of these {n_rows:,} rows.")
    corner = "row" if "row" not in columns else "row number"
    return Table((rows_in_file + 1).tolist(), columns, corner=corner, formats=formats)


def _columns_for(name: str, dataset: Dataset) -> list[str]:
    return [name] if name in dataset else dataset.alike(name)


def _echo(name: str, new: Dataset, fitted: Dataset, as_read: np.ndarray) -> np.ndarray:
    """A column as the file had it, so that the output can be joined to it. Quantities stay numbers."""
    try:
        written = new.written(name)
    except DataError:  # such as lists
        return as_read
    if not is_text(written):
        return as_read
    if as_read.dtype.kind in "fiu":
        uses, arrays = _columns_for(name, fitted), fitted.arrays()
        is_id = not all(map(fitted.is_used_as_value, uses)) or any(is_text(arrays[use]) for use in uses)
        is_plain = np.array_equal(written, as_read.astype(str))
        if is_plain or not (is_id or (not uses and is_text(Dataset(new).ids(name)))):
            return as_read
    return np.where(missing_in(written), np.array(None), written)
