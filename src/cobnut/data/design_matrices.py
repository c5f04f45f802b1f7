"""From an R formula and data to a response and a design matrix, through formulaic."""

import math
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelMatrix, ModelSpec, model_matrix
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.transforms import C

from cobnut.data.columns import is_text
from cobnut.data.dataset import Dataset
from cobnut.data.table_kinds import Data
from cobnut.support.text import listing, unknown_name

_QUOTED_OR_CARET = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')|\^""")
_EVERY_OTHER_COLUMN = re.compile(r"(?<![\w.])\.(?![\w.])")


def matrices(formula: str, data: Data) -> tuple[ModelMatrix, ModelMatrix, int]:
    """The response and the design without the rows that have gaps, and how many rows the data have."""
    if not isinstance(formula, str) or formula.count("~") != 1 or formula.strip().startswith("~"):
        raise ValueError(f"formula must be text such as 'weight ~ height', not {formula!r}.")
    # In Python ^ is exclusive or, which would turn I(x^2) into nonsense without complaint.
    spec = _QUOTED_OR_CARET.sub(lambda found: found[1] or "**", formula)
    (response, design), n_rows = _evaluate(spec, formula, data)
    if isinstance(response, tuple) or isinstance(design, tuple):
        raise ValueError("lm takes no | in a formula. For group effects, use cn.Model.")
    kinds = [kind.name for kind, _ in response.model_spec.encoder_state.values()]
    if response.shape[1] != 1 or any(kind != "NUMERICAL" for kind in kinds):
        raise ValueError(f"The left side of {formula!r} must be one numeric column.")
    return response, design, n_rows


def new_design(spec: ModelSpec, formula: str, data: Data) -> tuple[ModelMatrix, int]:
    """The design that was fitted, at new data, and how many rows those have."""
    return _evaluate(spec, formula.partition("~")[2], data)


def _evaluate(spec: ModelSpec | str, formula: str, data: Data) -> tuple[ModelMatrix, int]:
    columns = Dataset(data)
    frame = _frame(columns, formula)
    # A column that was fitted as categories may come as plain numbers in new data.
    fitted = getattr(spec, "encoder_state", {})
    frame = frame.astype({n: object for n in frame if n in fitted and fitted[n][0].name == "CATEGORICAL"})
    context = {"factor": _factor, "C": _factor, "sqrt": np.sqrt, "sin": np.sin, "cos": np.cos, "pi": math.pi}
    try:
        with warnings.catch_warnings():
            # Otherwise a level never seen is predicted as the reference level.
            warnings.simplefilter("error", DataMismatchWarning)
            return model_matrix(spec, frame, context=context), len(frame)
    except (FormulaicError, DataMismatchWarning, SyntaxError) as error:
        missing = re.search(r"[`'](.+?)[`'] is not (?:defined|present)", str(error.__cause__))
        reason = unknown_name("column", missing[1], columns.names) if missing else str(error)
        raise ValueError(re.sub(r"\x1b\[[\d;]*m", "", reason)) from error


def _frame(columns: Dataset, formula: str) -> pd.DataFrame:
    """The columns that the formula may use. The others are not read, so they can hold anything."""
    uses_all = _EVERY_OTHER_COLUMN.search(formula)
    names = [n for n in columns.names if uses_all or re.search(rf"(?<!\w){re.escape(n)}(?!\w)", formula)]
    lengths = {name: columns.length(name) for name in names}
    if len(set(lengths.values()) - {0}) > 1:
        raise ValueError(
            f"The columns differ in length: {listing(f'{k} has {n}' for k, n in lengths.items())}."
        )
    n_rows = max(lengths.values(), default=0) or max(map(columns.length, columns.names), default=0)
    n_rows = n_rows or int(any(columns.values(name).size for name in names))  # single values are one row
    return pd.DataFrame({name: _column(columns, name, n_rows) for name in names}, index=range(n_rows))


def _column(columns: Dataset, name: str, n_rows: int) -> object:
    values = columns.values(name)
    if values.ndim > 1:
        raise ValueError(f"The column {name!r} is a matrix. Give each of its columns a name.")
    values = np.broadcast_to(values, n_rows)
    if order := columns.order(name):  # as in R, a level that does not occur is dropped
        present = set(values.tolist())
        return pd.Categorical(values, [level for level in order if level in present])
    if is_text(values):
        return pd.Series(values, dtype=object).mask(values == "")
    return values.astype(float)  # products and powers of integers would wrap around


def _factor(values: Any, *args: Any, **kwargs: Any) -> object:
    """Whole numbers become levels such as 2, not 2.0."""
    is_whole = getattr(values, "dtype", None) == np.float64 and np.all(values % 1 == 0)
    return C(values.astype(np.int64) if is_whole else values, *args, **kwargs)
