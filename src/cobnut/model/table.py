"""A model's data. A mistake in them points at the line that met it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from cobnut.data.columns import is_text
from cobnut.data.dataset import DataError, Dataset
from cobnut.model.errors import ModelError
from cobnut.model.syntax import Span
from cobnut.target.variables import Label


@contextmanager
def _pointing_at(span: Span | None) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise ModelError(error.reason, span, error.advice) from None


class ModelData:
    def __init__(self, data: object, orders: Mapping[str, Sequence[Label]] | None = None) -> None:
        with _pointing_at(None):
            self.dataset = Dataset(data, orders)

    @property
    def names(self) -> list[str]:
        return self.dataset.names

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return self.dataset.arrays()

    def __contains__(self, name: str) -> bool:
        return name in self.dataset

    def length(self, name: str) -> int:
        return self.dataset.length(name)

    def order(self, name: str) -> list[Label]:
        return self.dataset.order(name, is_text(self.read(name))) if name in self else []

    def alike(self, name: str, span: Span) -> str | None:
        matches = self.dataset.alike(name)
        if len(matches) > 1:
            raise ModelError(f"{name!r} could be the column {' or '.join(map(repr, matches))}.", span)
        return matches[0] if matches else None

    def read(self, name: str, span: Span | None = None) -> np.ndarray:
        with _pointing_at(span):
            return self.dataset.values(name)

    def ids(self, name: str, span: Span | None, as_text: bool | None = None) -> np.ndarray:
        with _pointing_at(span):
            return self.dataset.ids(name, as_text)

    def release(self) -> None:
        self.dataset = self.dataset.kept()
