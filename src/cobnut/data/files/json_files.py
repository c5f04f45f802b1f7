"""Reading JSON as Stan, R and pandas write it."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from cobnut.data.columns import EXACT_IN_FLOAT
from cobnut.data.contents import Contents
from cobnut.data.files.cells import TrueNumber, convert

# Stan allows Inf and other spellings outside quotes, where Python takes only Infinity and NaN.
_TEXT_OR_SPECIAL = re.compile(r'"(?:[^"\\]|\\.)*"|([-+]?)\b(inf(?:inity)?|nan)\b', re.IGNORECASE)


def read_json(path: Path, missing: Collection[str]) -> Contents:
    text = _TEXT_OR_SPECIAL.sub(_as_python_has_it, path.read_text(encoding="utf-8-sig"))
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg} on line {error.lineno}).") from error
    table = _as_table(content)
    if not isinstance(content := table or content, dict):
        raise ValueError('it must hold one object of names and values, such as {"N": 2, "y": [1.5, 0.3]}.')
    contents = Contents(is_table=bool(table))
    for name, value in content.items():
        _add(contents, name, np.array(value, dtype=object), missing)
    return contents


def _as_python_has_it(found: re.Match[str]) -> str:
    if found[2] is None:
        return found[0]
    return "NaN" if found[2].lower() == "nan" else f"{found[1].strip('+')}Infinity"


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    content = dict(pairs)
    if len(content) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"{next(name for name in content if names.count(name) > 1)!r} is given twice.")
    return content


def _as_table(content: Any) -> dict[str, list[object]] | None:
    """The columns of a list of rows, or of pandas' default form, in which each maps row labels to cells."""
    parts = list(content.values()) if isinstance(content, dict) else content
    if not (parts and isinstance(parts, list) and all(isinstance(part, dict) for part in parts)):
        return None
    keys = dict.fromkeys(key for part in parts for key in part)
    if isinstance(content, dict):
        return {name: [column.get(row) for row in keys] for name, column in content.items()}
    return {name: [record.get(name) for record in content] for name in keys}


def _add(contents: Contents, name: str, cells: np.ndarray, missing: Collection[str]) -> None:
    items = cells.ravel().tolist()
    kinds = set(map(type, items))
    if kinds & {list, dict}:
        contents.doubts[name] = "it is not a number, text, or a rectangular array of them."
        return
    is_long = any(type(item) is int and abs(item) > EXACT_IN_FLOAT for item in items)
    if str not in kinds and not (is_long and kinds <= {int, type(None)}):
        values = np.array(items, dtype=None if kinds <= {int, bool} else float)
    else:  # R writes "NA" among numbers, Stan "Inf", and some programs quote every number
        texts = [item.strip() if isinstance(item, str) else _text_of(item) for item in items]
        read = convert(
            {name: texts}, lambda k: f"entry {k + 1}", decimal=".", usual_decimal=".", missing=missing
        )
        values = read.values[name]  # type: ignore[assignment]
        if values.dtype == object and str in kinds:  # among text, null is missing and "NA" is Namibia
            values = np.array([text or None for text in texts], dtype=object)
        else:
            contents.cells[name] = read.cells[name]
        contents.doubts |= read.doubts
    contents.values[name] = values.reshape(cells.shape) if cells.ndim else values.item()


def _text_of(item: float | None) -> str:
    if item is None or item != item:
        return ""
    return TrueNumber(item) if isinstance(item, float) else str(int(item))
