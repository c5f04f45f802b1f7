"""What pandas columns can do beyond arrays. A column that has met a parameter is a plain array."""

from typing import Any

import numpy as np

from cobnut.compiler.frontend.registry import substitute, substitute_method

substitute("numpy.ndarray.abs")(lambda column: np.abs(column))
substitute("numpy.ndarray.pow")(lambda column, other: column**other)
substitute("numpy.ndarray.iloc")(lambda column: column)


@substitute_method("pandas.Series", "map")
def _map(column: Any, mapping: Any) -> Any:
    if callable(mapping):
        return np.array([mapping(value) for value in np.asarray(column)])
    keys = list(mapping.keys())
    positions = column.map(dict(zip(keys, range(len(keys)), strict=True))).fillna(len(keys))
    return np.array([*mapping.values(), np.nan])[positions.to_numpy(dtype=int)]


@substitute_method("pandas.Series", "dot")
def _dot(table: Any, other: Any) -> Any:
    return np.asarray(table) @ other


substitute_method("pandas.DataFrame", "dot")(_dot)
