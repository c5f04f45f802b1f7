"""Which second derivatives are not zero, and the few Hessian products from which all of them can be read.

Inputs of one colour are moved together. That works if each input that is read meets only one of them, which
is found by experiment, so it holds for a density written in any way. Arrays are taken smallest first, and
what an array shares with a smaller one is known by symmetry.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cobnut.target.model_protocol import NotIntegrable

Product = Callable[[np.ndarray], np.ndarray]

_BASE = 128  # a probe tells apart this many inputs, by weighting them with powers of two
_MOST_COLOURS = 5000
_MOST_TRIED = 8  # passes that a colour may join


class Pass(NamedTuple):
    """Element `rows[k]` of the product with the `moved` inputs is the Hessian's entry at `columns[k]`.

    `shares` is a half where the entry's mirror image is read too, and otherwise one.
    """

    moved: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    shares: np.ndarray
    touched: np.ndarray  # every input whose element is not zero


def _colourings(array: np.ndarray) -> Iterator[np.ndarray]:
    """The colour of each input: by column, by row, in bands of growing width, and at last all different."""
    positions, width = np.arange(array.size), array.shape[-1] if array.ndim > 1 else 1
    if width < array.size:
        yield positions % width
        if 1 < array.size // width < width:
            yield positions // width
    yield from (positions % (width * band) for band in (3, 7, 29, 101) if 4 * width * band < array.size)
    yield positions


def _partners(product: Product, moved: np.ndarray, is_read: np.ndarray) -> tuple[np.ndarray, ...] | None:
    """The inputs that are touched, those of them that are read, and the one that each of these meets.

    None if any meets several. Scaling by a power of two is exact, so a ratio names its input beyond doubt.
    """
    places = np.arange(len(moved))
    weights, direction = 1 + places * 0.7548776662466927 % 1, np.zeros(len(is_read))
    direction[moved] = weights
    plain = product(direction)
    touched = np.flatnonzero(plain != 0)
    rows = touched[is_read[touched]]
    found, unit = np.zeros(len(rows), np.int64), 1
    while unit < len(moved):
        direction[moved] = np.ldexp(weights, places // unit % _BASE)
        fractions, exponents = np.frexp(product(direction)[rows] / plain[rows])
        if not np.all((fractions == 0.5) & (exponents >= 1) & (exponents <= _BASE)):
            return None
        found, unit = found + unit * (exponents - 1).astype(np.int64), unit * _BASE
    return (touched, rows, moved[found]) if np.all(found < len(moved)) else None


def _passes_of(product: Product, array: np.ndarray, is_read: np.ndarray) -> list[Pass]:
    inputs = array.ravel()
    for colours in _colourings(array):
        passes = []
        if colours.max() >= _MOST_COLOURS:
            break
        for colour in range(colours.max() + 1):
            moved = inputs[colours == colour]
            if (found := _partners(product, moved, is_read)) is None:
                break
            touched, rows, columns = found
            shares = np.where((rows >= inputs[0]) & (rows <= inputs[-1]), 0.5, 1.0)
            passes.append(Pass(moved, rows, columns, shares, touched))
        else:
            return passes
    raise NotIntegrable(
        f"{array.size:,} effects that all depend on each other are too many to integrate out. Use cn.nuts."
    )


def find_passes(product: Product, arrays: Sequence[np.ndarray], n_inputs: int) -> list[Pass]:
    """For the Hessian among the inputs in `arrays`, each of which is a run of consecutive inputs."""
    is_read = np.zeros(n_inputs, bool)
    is_read[np.concatenate([array.ravel() for array in arrays])] = True
    is_inner, passes = is_read.copy(), list[Pass]()
    for array in sorted(arrays, key=np.size):
        for new in _passes_of(product, array, is_read):
            if len(new.rows):
                _join(passes, new._replace(touched=new.touched[is_inner[new.touched]]), n_inputs)
        is_read[array] = False
    return passes


def _join(passes: list[Pass], new: Pass, n_inputs: int) -> None:
    """Colours that touch nothing in common share a product."""
    is_touched = np.zeros(n_inputs, bool)
    is_touched[new.touched] = True
    for k in range(max(len(passes) - _MOST_TRIED, 0), len(passes)):
        if not is_touched[passes[k].touched].any():
            passes[k] = Pass(*map(np.concatenate, zip(passes[k], new, strict=True)))
            return
    passes.append(new)
