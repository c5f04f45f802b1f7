"""Copies of data, laid out in the order in which a vectorised loop reads them."""

import numpy as np

_NARROW_FROM = 1 << 14  # elements; smaller tables stay in the cache at any width
LARGE = 1 << 17  # elements past which reading a table is bound by memory
_NARROW_TYPES = {"f": (np.int8, np.float32), "i": (np.int8,)}


def interleave(table: np.ndarray, axis: int, width: int) -> np.ndarray:
    """Split an axis into groups of `width`, padded with zeros, and put the lanes of a group last."""
    table = np.moveaxis(narrowest(table), axis, 0)
    whole, left = divmod(len(table), width)
    before, after = table.shape[1 : axis + 1], table.shape[axis + 1 :]
    packed = _aligned_zeros((*before, whole + bool(left), *after, width), table.dtype)
    groups = np.moveaxis(packed, (axis, -1), (0, 1))
    groups[:whole] = table[: whole * width].reshape(whole, width, *table.shape[1:])
    groups[whole:, :left] = table[whole * width :]
    return packed


def narrowest(table: np.ndarray) -> np.ndarray:
    """A large table in the smallest type that holds it exactly."""
    for dtype in _NARROW_TYPES.get(table.dtype.kind, ()) if table.size >= _NARROW_FROM else ():
        with np.errstate(all="ignore"):
            if all(np.array_equal(part.astype(dtype), part) for part in (table.flat[:256], table)):
                return table.astype(dtype)
    return table


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
