"""Whatever a user passes as a column, as an array of numbers or of text."""

import datetime
import re
import unicodedata
from contextlib import suppress

import numpy as np

from cobnut.data.ownership import widened
from cobnut.data.table_kinds import is_masked_array

EXACT_IN_FLOAT = 2**53
_WIDE_NUMBER = re.compile("[-+.,0-9\\uff0b-\\uff0e\\uff10-\\uff19]+")  # with full-width characters
_PLAIN = {int, float, bool}
_NO_BREAK_SPACES = str.maketrans(dict.fromkeys("\u00a0\u2007\u202f", " "))
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)")


def folded(name: str) -> str:
    return re.sub(r"[\s._]+", "_", name.strip().casefold())


def is_like(column: str, name: str) -> bool:
    """Whether two names differ only in letter case, or in spaces, dots and underscores."""
    return folded(column) == folded(name)


def is_text(values: object) -> bool:
    return np.asarray(values).dtype.kind == "U"


def missing_in(values: np.ndarray | np.generic | float) -> np.ndarray:
    """Missing numbers are NaN, and missing text is empty."""
    return np.asarray(values == "" if is_text(values) else np.isnan(values))


def _is_null(item: object) -> bool:
    if item is None or type(item).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(item, float | np.floating | np.datetime64 | np.timedelta64) and bool(np.isnan(item))


def _is_number(item: object) -> bool:
    return (
        hasattr(item, "__float__")
        and np.asarray(item).ndim == 0
        and not isinstance(item, str | np.datetime64 | np.timedelta64)
    )


def as_label(item: object) -> str:
    """One text for one moment or duration, whatever its type and resolution, so that new data match it."""
    if isinstance(item, np.datetime64 | np.timedelta64):
        item = item.astype(f"{item.dtype.kind}8[us]").item()
    if isinstance(item, datetime.datetime):
        item = item.astimezone(datetime.UTC) if item.tzinfo else item
        return item.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(item, datetime.timedelta):
        return str(datetime.timedelta(seconds=item.total_seconds()))
    return "" if item is None else str(item)


def plain(text: str) -> str:
    """One spelling for texts that mean the same: but for spaces, accents, widths or time zones."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_NO_BREAK_SPACES)
        text = unicodedata.normalize("NFKC", text) if _WIDE_NUMBER.fullmatch(text) else text
    if _INSTANT.fullmatch(text):
        with suppress(ValueError, OverflowError):  # no such day
            return as_label(datetime.datetime.fromisoformat(text.replace("UTC", "Z")))
    return text


def all_plain(texts: np.ndarray) -> np.ndarray:
    """A copy."""
    cells = texts.ravel().tolist()
    spellings = {cell: plain(cell) for cell in set(cells)}
    if all(cell == spelling for cell, spelling in spellings.items()):
        return texts.copy()
    return np.array([spellings[cell] for cell in cells], dtype=str).reshape(texts.shape)


def in_utc(moments: np.ndarray) -> np.ndarray:
    """NumPy's moments have no time zone. These are known to be in UTC."""
    items = moments.astype("M8[us]").ravel().tolist()
    return np.array([item and item.replace(tzinfo=datetime.UTC) for item in items]).reshape(moments.shape)


def as_column(column: object) -> np.ndarray:
    """float64, int64 or str."""
    if is_masked_array(column):
        column = np.where(np.ma.getmaskarray(column), None, column.data.astype(object))  # type: ignore[call-overload]
    elif isinstance(column, list | tuple):
        column = np.array(column, dtype=object)
    values = np.asarray(column.to_numpy() if hasattr(column, "to_numpy") else column)
    if values.dtype.kind == "M" and getattr(getattr(column, "dtype", None), "time_zone", None):  # polars
        values = in_utc(values)
    if values.dtype.kind in "mM":
        moments, where = np.unique(values, return_inverse=True)
        values = np.array(list(map(as_label, moments)), dtype=str)[where].reshape(values.shape)
    elif (
        values.dtype == object
        and (kinds := set(map(type, values.flat)))
        and (kinds == {str} or kinds <= _PLAIN)
    ):
        values = np.array(values.tolist())  # without a Python call for each row
        values = values.astype(float) if values.dtype == object else values  # integers beyond 64 bits
    elif values.dtype.kind in "OT":
        items = [None if _is_null(item) else item for item in values.ravel().tolist()]
        if any(isinstance(item, list | tuple | dict | set | np.ndarray) for item in items):
            raise ValueError("its rows are not all of one length")
        if all(item is None or _is_number(item) for item in items):
            flat = np.array([np.nan if item is None else item for item in items])
            flat = flat.astype(float) if flat.dtype == object else flat
        else:
            flat = np.array(list(map(as_label, items)))
        values = flat.reshape(values.shape)
    if values.dtype.kind not in "fiubUS":
        raise ValueError(f"it holds {values.dtype} values")
    other = {"b": np.int64, "S": str}.get(values.dtype.kind)
    return values.astype(other) if other else widened(values)
