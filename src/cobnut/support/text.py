"""Keeping the user's names and labels as plain text, wherever they are shown."""

import sys
import unicodedata
from collections.abc import Iterable

# Controls, line and paragraph separators, and surrogates: a terminal obeys them or chokes on them.
_UNPRINTABLE_CATEGORIES = {"Cc", "Zl", "Zp", "Cs"}
_DIRECTION_OVERRIDES = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
BARS = " ▁▂▃▄▅▆▇█"

Names = str | Iterable[str] | None


def as_list(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def did_you_mean(name: str, candidates: Iterable[str], likeness: float = 0.5) -> str:
    """A sentence that offers the nearest candidate, with a leading space; or nothing."""
    from difflib import get_close_matches

    folded = {candidate.casefold(): candidate for candidate in candidates}
    nearest = get_close_matches(name.casefold(), folded, n=1, cutoff=likeness)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""


def abridged(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, separated by commas, and how many more there are."""
    listed = list(items)
    shown = ", ".join(map(str, listed[:limit]))
    return shown if len(listed) <= limit else f"{shown} and {len(listed) - limit} more"


def printable(text: object) -> str:
    """The text on one line, with escape sequences and other control characters spelt out."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if _is_control(char) else char for char in text)


def printable_lines(text: object) -> str:
    """Like `printable`, for text that is meant to span lines."""
    return "\n".join(printable(line.expandtabs()) for line in str(text).split("\n"))


def for_output(text: str) -> str:
    """In characters that standard output can take. Redirected on Windows, it has no bars and no Greek."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if not BARS.encode(encoding, "ignore").strip():
        text = text.translate(str.maketrans(BARS, " ..::|||#"))
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _is_control(char: str) -> bool:
    return unicodedata.category(char) in _UNPRINTABLE_CATEGORIES or char in _DIRECTION_OVERRIDES


def display_width(text: str) -> int:
    """The terminal cells that the text takes."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
    )


def spreadsheet_text(text: str) -> str:
    """The text, quoted if a spreadsheet would otherwise run it as a formula."""
    if not text.startswith(_FORMULA_STARTS):
        return text
    try:
        float(text)
    except ValueError:
        return "'" + text
    return text


def duration(seconds: float) -> str:
    """To two digits, in a fitting unit."""
    units = {"days": 86400.0, "hours": 3600.0, "minutes": 60.0, "s": 1.0, "ms": 1e-3}
    fitting = (item for item in units.items() if seconds >= item[1] * (2 if item[1] > 1 else 1))
    name, size = next(fitting, ("microseconds", 1e-6))
    return f"{float(f'{seconds / size:.2g}'):g} {name}"


def listing(names: Iterable[object]) -> str:
    return printable(abridged(names))


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that is not among the known ones."""
    known = list(known)
    hint = did_you_mean(str(name), known) or f" The choices are: {listing(known) or 'none'}."
    return f"There is no {kind} {name!r}.{hint}"
