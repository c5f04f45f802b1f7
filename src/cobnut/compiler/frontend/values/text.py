"""Strings that show run-time values, for `print` and for the messages of exceptions."""

import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from cobnut.compiler.frontend.values.arrays import Array, Complex, Traced, describe
from cobnut.compiler.frontend.values.on_data import is_concrete
from cobnut.compiler.ir.nodes import Value
from cobnut.compiler.runtime.workspace import MAX_REPORTED

_CONVERSIONS: dict[str | None, Any] = {"r": repr, "s": str, "a": ascii}
_PERCENT = r"%([-+ 0#]*\d*(?:\.\d+)?[a-zA-Z%])"


class Field(NamedTuple):
    value: Any
    spec: str


class Text(Traced):
    def __init__(self, pieces: Sequence[str | Field]) -> None:
        self.pieces = list(pieces)

    def as_message(self) -> tuple[str, list[Value]]:
        """A format string and its scalars. Of arrays, only short vectors are spelled out."""
        template = ""
        values: list[Value] = []
        for piece in self.pieces:
            if isinstance(piece, str):
                template += piece.replace("{", "{{").replace("}", "}}")
            elif isinstance(piece.value, Value) and len(values) < MAX_REPORTED:
                template += f"{{:{piece.spec}}}"
                values.append(piece.value)
            elif isinstance(piece.value, Array) and piece.value.shape in [
                (n,) for n in range(MAX_REPORTED - len(values) + 1)
            ]:
                template += f"[{' '.join(['{}'] * piece.value.shape[0])}]"
                values += [piece.value.at([k]) for k in range(piece.value.shape[0])]
            else:
                template += f"<{describe(piece.value)}>"
        return template, values


class Caught(Traced):
    """An exception that depends on parameters. Only its class is known, and that is all that it shows."""

    def __init__(self, kind: type[BaseException], rejects: bool) -> None:
        self.kind, self.rejects = kind, rejects


def formatted(value: object, spec: str = "", conversion: str | None = None) -> Any:
    if isinstance(value, Text):
        return value
    if isinstance(value, Caught):
        return Text([value.kind.__name__])
    if is_concrete(value):
        return format(_CONVERSIONS.get(conversion, lambda same: same)(value), spec)
    if isinstance(value, Complex):
        return Text(["(", Field(value.real, spec), " + ", Field(value.imag, spec), "j)"])
    if isinstance(value, (tuple, list)):
        opening, closing = "()" if isinstance(value, tuple) else "[]"
        items = [part for item in value for part in (", ", formatted(item, "", "r"))]
        return joined([opening, *items[1:], closing])
    return Text([Field(value, spec)])


def joined(parts: Sequence[Any]) -> Any:
    if all(isinstance(part, str) for part in parts):
        return "".join(parts)
    return Text([piece for part in parts for piece in (part.pieces if isinstance(part, Text) else [part])])


def with_braces(template: str, /, *args: object, **kwargs: object) -> Any:
    """`template.format(...)`."""
    parts, unnamed = [], iter(args)
    for literal, name, spec, conversion in string.Formatter().parse(template):
        parts.append(literal)
        if name is not None:
            value = args[int(name)] if name.isdigit() else kwargs[name] if name else next(unnamed)
            parts.append(formatted(value, spec or "", conversion))
    return joined(parts)


def with_percent(template: str, values: object) -> Any:
    """`template % values`."""
    parts, remaining = re.split(_PERCENT, template), iter(values if isinstance(values, tuple) else (values,))
    for position in range(1, len(parts), 2):
        spec = parts[position]
        if spec != "%":
            parts[position] = formatted(next(remaining), spec if spec[-1] in "eEfFgG" else "")
    return joined(parts)
