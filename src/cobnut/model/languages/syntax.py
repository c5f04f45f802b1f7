"""The parsed form of a model, which points into its text."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

_WIDEST_QUOTE = 160


class Span(NamedTuple):
    text: str
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.text.count("\n", 0, self.start) + 1

    def __str__(self) -> str:
        return " ".join(self.text[self.start : self.end].split())

    def to(self, other: "Span") -> "Span":
        return Span(self.text, self.start, other.end)

    def render(self) -> str:
        """The line, with carets under the span."""
        before = self.text[: self.start].rpartition("\n")[2].lstrip()[-_WIDEST_QUOTE:]
        after = self.text[self.start :].partition("\n")[0].rstrip()[:_WIDEST_QUOTE]
        shown = "".join(c if c.isprintable() else " " for c in before + after)
        carets = "^" * max(min(self.end - self.start, len(after)), 1)
        return f"  line {self.line}\n    {shown}\n    {' ' * len(before)}{carets}"


class Node:
    """One piece of an expression.

    kind       value                    children
    number     the float
    text       the string
    name       the name
    blank      (an index left empty)
    call       the function's name      the arguments; `keywords` has the name of each, or ""
    index                               the thing indexed, then the indices
    prefix     "-" or "!"               the operand
    chain      the operators            the operands, all at one level of precedence
    """

    __slots__ = ("children", "keywords", "kind", "span", "value")

    def __init__(
        self,
        kind: str,
        value: Any,
        span: Span,
        children: tuple["Node", ...] = (),
        keywords: tuple[str, ...] = (),
    ) -> None:
        self.kind, self.value, self.span, self.children = kind, value, span, children
        self.keywords = keywords or ("",) * len(children)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def with_children(self, children: Iterable["Node"]) -> "Node":
        return Node(self.kind, self.value, self.span, tuple(children), self.keywords)

    def option(self, keyword: str) -> "Node | None":
        return self.children[self.keywords.index(keyword)] if keyword in self.keywords else None

    def names(self) -> set[str]:
        return {node.value for node in self.walk() if node.kind == "name"}

    def is_call(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    @property
    def is_range(self) -> bool:
        return self.kind == "chain" and self.value == (":",)


class Statement(NamedTuple):
    """`prefix> declared[sizes]: link(targets[indices]) | condition  operator  right`"""

    span: Span
    targets: tuple[Node, ...]
    right: Node
    is_random: bool
    indices: tuple[Node, ...] = ()
    link: str = ""
    declared: str = ""
    sizes: tuple[Node, ...] = ()
    condition: Node | None = None
    saved: bool = False
    loop: tuple[Node, Node] | None = None  # the name and the range of a `for` around it

    @property
    def names(self) -> list[str]:
        return [target.value for target in self.targets]

    @property
    def is_plain(self) -> bool:
        """Whether the left side is just names."""
        return not self.link and not self.indices

    def expressions(self) -> list[Node]:
        """Everything that is read."""
        return [self.right, *self.indices, *self.sizes, *([self.condition] if self.condition else [])]
