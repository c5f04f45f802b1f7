"""When each element of a series is."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from cobnut.model.emit.functions import positions_in
from cobnut.model.emit.script import Expr
from cobnut.model.errors import ModelError
from cobnut.model.tree.axes import are_dates, has_text
from cobnut.model.tree.terms import Times
from cobnut.support.text import abridged

if TYPE_CHECKING:
    from cobnut.model.emit.emitter import Emitter


def in_days(dates: Iterable[object], since: str = "1970-01-01") -> np.ndarray:
    import pandas as pd

    texts = [since, *map(str, dates)]
    moments = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if wrong := [texts[k] for k in np.flatnonzero(moments.isna()) if texts[k]]:
        raise ModelError(f"{wrong[0]!r} is not a date.", advice="Dates are written as 2020-01-31.")
    return np.asarray((moments[1:] - moments[0]) / pd.Timedelta(days=1))


def _of_levels(emitter: Emitter, term: Times) -> np.ndarray:
    """Numbers are themselves, dates count days, and other text counts its places in a declared order."""
    levels = term.axes[0].levels
    if levels is None:
        return np.arange(emitter.length(term.axes[0]))
    labels = emitter.labels(levels)
    if not has_text(labels):
        return np.array(labels)
    if are_dates(labels):
        return in_days(labels, str(labels[0]))
    is_declared = any(ids.is_order_meant and ids.order for ids in levels.ids)
    places = positions_in(levels.order, np.array(labels)) if is_declared else np.full(len(labels), -1)
    if unplaced := [repr(label) for label, place in zip(labels, places, strict=True) if place < 0]:
        raise ModelError(
            f"{term.span} runs along time, but nothing says when {abridged(unplaced)} come.",
            term.span,
            "Use numbers or dates, or give the order of all the times, later ones too, with levels=.",
        )
    return np.asarray(places)


def times(emitter: Emitter, term: Times, _: object) -> Expr:
    return emitter.script.known("times", _of_levels(emitter, term).astype(float))
