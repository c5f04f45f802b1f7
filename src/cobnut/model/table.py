"""A model's data. A mistake in them points at the line that met it."""

from collections.abc import Mapping, Sequence

import numpy as np

from cobnut.data.columns import DataColumns, as_column, folded, is_like
from cobnut.model.errors import ModelError
from cobnut.model.syntax import Span
from cobnut.support.text import did_you_mean
from cobnut.target.variables import Label


class ModelData(DataColumns):
    def __init__(self, data: object, orders: Mapping[str, Sequence[Label]] | None = None) -> None:
        super().__init__(data)
        for name, order in (orders or {}).items():
            self.orders[name] = self._order(name, order)

    def _order(self, name: str, order: Sequence[Label]) -> list[Label]:
        if name not in self:
            raise ModelError(f"levels has {name!r}, which is not a column.{did_you_mean(name, self.names)}")
        if isinstance(order, str) or not np.iterable(order):
            raise TypeError(f"levels[{name!r}] must be a list of the column's values.")
        labels: list[Label] = as_column(list(order)).tolist()
        # Values that are left out go last, and labels may go unused; but not both with nearly one spelling.
        values = set(self.read(name).ravel().tolist())
        unused = {folded(str(label)): label for label in labels if label not in values}
        for value in sorted(values - set(labels)):
            if (label := unused.get(folded(str(value)))) is not None:
                raise ModelError(f"levels[{name!r}] has {label!r}, but the column has {value!r}.")
        return labels

    def alike(self, name: str, span: Span) -> str | None:
        matches = [column for column in self.names if is_like(column, name)]
        if len(matches) > 1:
            raise ModelError(f"{name!r} could be the column {' or '.join(map(repr, matches))}.", span)
        return matches[0] if matches else None

    def read(self, name: str, span: Span | None = None) -> np.ndarray:
        try:
            return super().read(name)
        except ValueError as error:
            reason, _, advice = str(error).partition("\n")
            raise ModelError(reason, span, advice) from None

    def release(self) -> None:
        """Keep only the copies made so far, so that later changes to the caller's data change nothing."""
        self._data = self.columns
        self.names = self._keys = list(self.columns)
