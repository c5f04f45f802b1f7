"""The table that `cobnut predict` prints: a line for each new row."""

import numpy as np

from cobnut.cli.inputs import FileColumns
from cobnut.results.tables.precis import Result
from cobnut.results.tables.table import Table, formats_for_spread
from cobnut.workflow.blocks import draws_of, model_of
from cobnut.workflow.predictions import link, sim

_N_DRAWS = 4000


def prediction_table(result: Result, data: FileColumns, prob: float, seed: int | None) -> Table:
    """The new rows' own columns, then the mean and interval of each linear model and each outcome."""
    model = model_of(draws_of(result, 1), "predict")
    arrays = {name: values for name, values in data.items() if isinstance(values, np.ndarray)}
    n_rows = max(map(len, arrays.values()), default=1)
    columns = {
        name: np.datetime_as_string(values, "auto") if values.dtype.kind == "M" else values
        for name, values in arrays.items()
        if values.shape == (n_rows,)
    }
    formats: dict[str, str | list[str]] = dict.fromkeys(columns, ".10g")
    for predict in [link, sim] if model.links else [sim]:
        summary = predict(result, data.dataset, n=_N_DRAWS, seed=seed, summary=True, prob=prob)
        variables = np.array([label.rpartition("[")[0] for label in summary.labels])
        for name in dict.fromkeys(variables.tolist()):
            rows = np.flatnonzero(variables == name)
            if not name or len(rows) != n_rows:
                continue
            for heading in [heading for heading in summary.columns if heading != "sd"]:
                columns[f"{name} {heading}"] = summary[heading][rows]
                formats[f"{name} {heading}"] = formats_for_spread(summary["mean"][rows], summary["sd"][rows])
    if formats.keys() <= data.keys():
        raise ValueError(f"The model predicts nothing that has one value for each of these {n_rows:,} rows.")
    corner = "row" if "row" not in columns else "row number"
    return Table(range(1, n_rows + 1), columns, corner=corner, formats=formats)
