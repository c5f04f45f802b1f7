"""Errors that point at a line of the user's source."""

import linecache
from enum import Enum, auto
from typing import NamedTuple

# Why a point is rejected when the function itself says that its density is zero.
WALL = "the function returns -inf beyond a wall"
AS_GOOD_AS_INFINITE = 1e20  # as in `return -1e300`
LEAVE_TO_PYTHON = (
    "Or move the lines that need it into a top-level function that takes and returns numbers or arrays, and "
    "wrap that in `cn.external`."
)


class FailureKind(Enum):
    """What a failed check means for inference. Its message is for people alone."""

    WALL = auto()  # the function returns -inf
    CAUGHT = auto()  # it catches an exception, and returns -inf
    OTHER = auto()


class AtWall(str):
    """Among the causes of rejections, which are text, the type of those that are walls."""

    where: str

    def __new__(cls, where: str = "") -> "AtWall":
        cause = super().__new__(cls, WALL + where)
        cause.where = where
        return cause

    def __getnewargs__(self) -> tuple[str]:
        return (self.where,)


class Location(NamedTuple):
    """A span of one source line. Columns count UTF-8 bytes, as the `ast` module does."""

    filename: str
    line: int
    column: int = 0
    end_column: int | None = None

    def __str__(self) -> str:
        return f'File "{self.filename}", line {self.line}'

    @property
    def text(self) -> str:
        return linecache.getline(self.filename, self.line).rstrip()

    def render(self) -> str:
        """The file and line, the source text, and carets under the span."""
        encoded = self.text.encode()
        if not encoded:
            return f"  {self}"
        before = encoded[: self.column].decode(errors="replace").lstrip()
        span = encoded[self.column : self.end_column].decode(errors="replace")
        return f"  {self}\n    {self.text.lstrip()}\n    {' ' * len(before)}{'^' * max(len(span), 1)}"


class CompileError(Exception):
    """Code that cobnut cannot translate faithfully. `instead` says what to write."""

    instead = ""
    location: Location | None = None

    def __init__(self, reason: str, instead: str = "", location: Location | None = None) -> None:
        super().__init__(reason)
        self.instead = instead
        self.location = location

    @property
    def reason(self) -> str:
        """The message, without the place or the advice."""
        return str(self.args[0])

    def __str__(self) -> str:
        parts = [self.reason, self.location.render() if self.location else "", self.instead]
        return "\n".join(part for part in parts if part)
