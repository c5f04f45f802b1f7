"""Stored rows, each a draw's values and then its statistics, as a fit's arrays."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np


class Stored(TypedDict):
    draws: np.ndarray
    stats: dict[str, np.ndarray]


def split(rows: np.ndarray, stat_types: Mapping[str, type | str]) -> Stored:
    """A fit's `draws` and `stats`, from rows laid out (draw, chain, column)."""
    size = rows.shape[2] - len(stat_types)
    stats = {name: rows[..., size + k].astype(dtype) for k, (name, dtype) in enumerate(stat_types.items())}
    return {"draws": rows[..., :size], "stats": stats}


def side_by_side(warmups: Sequence[np.ndarray], size: int) -> np.ndarray:
    """An automatic warm-up can be longer in some chains; the others then start with NaN draws."""
    rows = np.zeros((max(map(len, warmups)), len(warmups), warmups[0].shape[1]))
    rows[..., : size + 1] = np.nan
    for number, chain in enumerate(warmups):
        rows[len(rows) - len(chain) :, number] = chain
    return rows
