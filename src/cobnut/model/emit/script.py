"""The Python that a model becomes: a list of assignments, from which functions are assembled.

No text of the model is ever run. Code is put together from this package's templates, numbers that
it formats, and identifiers that it makes; strings and arrays stay in the namespace, as constants.
"""

import hashlib
import keyword
import linecache
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from cobnut.data.columns import missing_in
from cobnut.distributions import dist, links
from cobnut.model.emit import functions
from cobnut.model.errors import ModelError, not_a_number
from cobnut.model.languages.syntax import Span

_MODULES = {"np": np, "dist": dist, "links": links, "fn": functions}
_RESERVED = {*_MODULES, "theta", "total", "sum"}
_IDENTIFIER = re.compile(r"(?<![.\w])[^\W\d]\w*\b(?!=[^=])")


class Expr(NamedTuple):
    """A term as Python."""

    code: str
    example: Any  # what the code gives at a typical point
    inputs: frozenset[str] = frozenset()  # the parameters it depends on
    fault: ModelError | None = None  # missing data, which matter only if a density uses this value
    link: tuple[str, "Expr"] | None = None  # a class in `links`, and the value on that link's scale
    level: int = 9  # how tightly the code's outermost operator binds
    blind: Any = None  # of a distribution: the same, with NaN for each argument that depends on parameters

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example.shape if isinstance(self.example, np.ndarray) else ()

    def within(self, level: int) -> str:
        """The code, fit to be an operand at that level."""
        return self.code if self.level >= level else f"({self.code})"

    def checked(self) -> "Expr":
        if self.fault:
            raise self.fault
        return self


class Script:
    def __init__(self) -> None:
        self.constants: dict[str, Any] = dict(_MODULES)
        self.steps: dict[str, str] = {}
        self.computed_once: list[str] = []  # the steps on data alone, for showing
        self.input_names: dict[str, str] = {}
        self.has_helpers = False
        self.indices: list[str] = []  # the constants that are zero-based index vectors
        self.examples: dict[str, Any] = dict(_MODULES)  # every identifier's value at a typical point

    def _identifier(self, name: str) -> str:
        letters = [c if f"a{c}".isidentifier() and re.match(r"\w", c) else "_" for c in _normalised(name)]
        stem = "".join(letters).strip("_")[:40]
        stem = stem if stem.isidentifier() and _IDENTIFIER.fullmatch(stem) else f"x{stem}"
        stem = _normalised(f"{stem}_" if keyword.iskeyword(stem) or stem in _RESERVED else stem)
        identifier, count = stem, 1
        while identifier in self.examples:
            count += 1
            identifier = f"{stem}_{count}"
        return identifier

    def _bind(self, name: str, example: object) -> str:
        identifier = self._identifier(name)
        self.examples[identifier] = example
        return identifier

    def constant(self, name: str, value: Any) -> str:
        identifier = self._bind(name, value)
        self.constants[identifier] = value
        return identifier

    def index(self, name: str, positions: np.ndarray) -> str:
        for identifier in self.indices:
            if np.array_equal(self.constants[identifier], positions):
                return identifier
        identifier = self.constant(name, positions)
        self.indices += [identifier] * (positions.ndim == 1 and positions.size > 0)
        return identifier

    def input(self, name: str, example: object) -> Expr:
        identifier = self._bind(name, example)
        self.steps[identifier] = f"theta[{name!r}]"
        self.input_names[identifier] = name
        return Expr(identifier, example, frozenset([name]))

    def step(self, name: str, value: Expr) -> Expr:
        """Give a value a line of its own."""
        if value.link:
            kind, scaled = value.link[0], self.step(f"{value.link[0].lower()}_{name}", value.link[1])
            value = value._replace(code=from_link(kind, scaled.code), link=(kind, scaled))
        if value.inputs:
            identifier = self._bind(name, value.example)
            self.steps[identifier] = value.code
        else:
            identifier = self.constant(name, value.example)
            self.computed_once += [f"{identifier} = {value.code}"] if value.code else []
        return value._replace(code=identifier, level=9)

    def evaluate(self, code: str, span: Span) -> Any:
        try:
            with np.errstate(all="ignore"):
                return eval(_code_of(code, "eval"), self.examples)
        except np.linalg.LinAlgError as error:
            raise ModelError(
                f"This fails at the starting values: {error}.", span, "Check the matrix, or give start=."
            ) from None
        except Exception as error:
            raise ModelError(f"This cannot be computed: {error}", span) from error

    def derived(
        self,
        code: str,
        span: Span,
        operands: Sequence[Expr],
        link: tuple[str, Expr] | None = None,
        level: int = 9,
    ) -> Expr:
        """The value of some code that reads these operands."""
        example = self.evaluate(code, span)
        example = np.float64(example) if isinstance(example, float) else example
        inputs = frozenset[str]().union(*(operand.inputs for operand in operands))
        fault = next((operand.fault for operand in operands if operand.fault), None)
        if not inputs and isinstance(example, np.ndarray | np.generic):
            holes = missing_in(example)
            fault = (fault or not_a_number(holes, span)) if np.any(holes) else None
        return Expr(code, example, inputs, fault, link, level)

    def subscripted(self, value: Expr, subscript: str, span: Span, indices: Sequence[Expr] = ()) -> Expr:
        """`value[subscript]`, keeping its link."""
        link = value.link and (value.link[0], self.subscripted(value.link[1], subscript, span, indices))
        return self.derived(f"{value.within(9)}[{subscript}]", span, [value, *indices], link)

    def known(self, name: str, values: np.ndarray | np.generic, fault: ModelError | None = None) -> Expr:
        return Expr(self.constant(name, values), values, fault=fault)

    def constants_read(self, code: Iterable[str]) -> dict[str, Any]:
        """By this code, or by any step."""
        names = set(_IDENTIFIER.findall("\n".join([*code, *self.steps.values()])))
        return {name: value for name, value in self.constants.items() if name in names}

    def source(self, name: str, ending: list[str], supplied: Mapping[str, str] | None = None) -> str:
        """A function of `theta`: the steps that the lines of `ending` need, then those lines.

        `supplied` gives other code for parameters: the arguments, after the name, of a call to `theta`.
        """
        supplied = supplied or {}
        needed, lines = set(_IDENTIFIER.findall("\n".join(ending))), []
        for identifier, code in reversed(self.steps.items()):
            if identifier in needed:
                parameter = self.input_names.get(identifier)
                reads = code if parameter is None else supplied.get(parameter, "")
                needed.update(_IDENTIFIER.findall(reads))
                lines.append(
                    f"{identifier} = {f'theta({parameter!r}, {reads})' if parameter in supplied else code}"
                )
        return "\n    ".join([f"def {name}(theta):", *reversed(lines), *ending]) + "\n"

    def function(
        self,
        ending: list[str],
        supplied: Mapping[str, str] | None = None,
        constants: dict[str, object] | None = None,
    ) -> Callable[[Any], Any]:
        source = self.source("model", ending, supplied)
        code = _code_of(source, "exec")
        linecache.cache[code.co_filename] = len(source), None, source.splitlines(True), code.co_filename
        defined: dict[str, Callable[[Any], Any]] = {}
        exec(code, dict(constants or self.constants), defined)
        return defined["model"]

    def returning(self, values: Iterable[Expr]) -> Callable[[Any], Any]:
        return self.function([f"return [{', '.join(value.code for value in values)}]"])


@lru_cache(maxsize=512)
def _code_of(source: str, mode: str) -> CodeType:
    filename = f"<cobnut model {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    return compile(source, filename, mode)


def summing(terms: Iterable[Expr]) -> list[str]:
    """The last lines of a function that adds up log densities."""
    lines = [f"total += np.sum({term.code})" if term.shape else f"total += {term.code}" for term in terms]
    return ["total = 0.0", *lines, "return total"]


def from_link(kind: str, code: str) -> str:
    return f"np.exp({code})" if kind == "Log" else f"links.{kind}({code}).value"


def _normalised(name: str) -> str:
    """Python compares identifiers in this form."""
    return unicodedata.normalize("NFKC", name)
