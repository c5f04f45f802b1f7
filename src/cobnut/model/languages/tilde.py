"""Model text to statements, with R's operators and their precedence."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

from cobnut.model.errors import ModelError
from cobnut.model.languages import foreign
from cobnut.model.languages.syntax import Node, Span, Statement

MAX_CHARACTERS = 1_000_000
MAX_NESTING = 40

T = TypeVar("T")

PLAIN_NAME = r"[^\W\d](?:\w|\.(?![*/]))*"
_TOKEN = re.compile(
    rf"""(?P<skip>[\s\ufeff]+|\#[^\n]*)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<name>{PLAIN_NAME}|`[^`\n]+`)
      | (?P<text>"[^"\n]*"|'[^'\n]*')
      | (?P<symbol><<-|<-|%in%|%\*%|%/%|%%|\*\*|\.\*|\./|[<>=!]=|&&|\|\||.)""",
    re.VERBOSE,
)
_SAME_AS = {"**": "^", "@": "%*%", "./": "/", "&&": "&", "||": "|"}

# Loosest first. `!` and unary minus sit between these levels, as in R.
_LEVELS = (
    ("|",),
    ("&",),
    ("<", ">", "<=", ">=", "==", "!="),
    ("+", "-"),
    ("*", "/", ".*"),
    ("%*%", "%%", "%/%", "%in%"),
    (":",),
    ("^",),
)
LEVEL_OF = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators}
OPERAND_LEVEL = {"!": LEVEL_OF["<"], "-": LEVEL_OF["^"], "+": LEVEL_OF["^"]}

_PREFIXES = {"gq": True, "transpars": True, "save": True, "transdata": False}
DENSITY_SUFFIXES = {"_lpdf": "logpdf", "_lpmf": "logpdf", "_lcdf": "logcdf", "_lccdf": "logsf", "_cdf": "cdf"}


_ADVICE_ON = {"$": "Name the column alone, and give the table as data=."}
_ADVICE_ON |= dict.fromkeys("{.", "The text is never run as code. Pass your own functions with functions=.")


class Token(NamedTuple):
    kind: str
    value: str
    span: Span


def tokenise(text: str) -> list[Token]:
    if len(text) > MAX_CHARACTERS:
        raise ModelError(f"The model has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    tokens = []
    for match in _TOKEN.finditer(text):
        kind, value = str(match.lastgroup), match.group()
        if kind == "symbol":
            kind = value = _SAME_AS.get(value, value)
        if kind != "skip":
            quoted = kind == "text" or (kind == "name" and value[0] == "`")
            tokens.append(Token(kind, value[1:-1] if quoted else value, Span(text, *match.span())))
    return tokens


def _inside_alist(tokens: list[Token]) -> list[Token]:
    """What an enclosing `alist(...)` holds. The R call around it, if any, is dropped."""
    opening = [k for k in range(1, len(tokens)) if tokens[k].kind == "(" and tokens[k - 1].value == "alist"]
    if not opening:
        return tokens
    first, depth = opening[0], 0
    for last in range(first, len(tokens)):
        depth += {"(": 1, ")": -1}.get(tokens[last].kind, 0)
        if depth == 0:
            break
    else:
        raise ModelError("This bracket is never closed.", tokens[first].span)
    for token in tokens[:first] + tokens[last:]:
        if token.kind == "~":
            raise ModelError("This line is outside the alist(...).", token.span)
        if token.kind == "name" and token.value in ("start", "constraints"):
            raise ModelError(
                f"R's {token.value}= is not read from the text.", token.span, "Pass it to cn.Model as a dict."
            )
    if sum(token.kind in ("<-", "<<-", "=") for token in tokens[:first]) > 1 + (
        tokens[first - 2].kind == "="
    ):
        raise ModelError("Only one call may enclose the alist(...).", tokens[0].span)
    return tokens[first + 1 : last]


class _Parser:
    is_formula = False
    outcome = ""  # of the line that is being read

    def __init__(self, text: str) -> None:
        tokens = _inside_alist(tokenise(text))
        end = tokens[-1].span.end if tokens else 0
        self.tokens = [*tokens, Token("end", "", Span(text, end, end))]
        self.position = 0
        self.depth = 0

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    @property
    def last(self) -> Span:
        return self.tokens[self.position - 1].span

    def take(self, *kinds: str) -> Token | None:
        token = self.peek()
        if token.kind not in kinds:
            return None
        self.position += 1
        return token

    def expect(self, wanted: str, *kinds: str) -> Token:
        token = self.take(*kinds)
        if token is None:
            raise self.unexpected(wanted)
        return token

    def unexpected(self, wanted: str) -> ModelError:
        token = self.peek()
        found = "the end of the model" if token.kind == "end" else repr(str(token.span))
        advice = _ADVICE_ON.get(token.kind, "")
        return ModelError(f"Expected {wanted}, but found {found}.", token.span, advice)

    def starts_a_line(self) -> bool:
        span = self.peek().span
        return "\n" in span.text[self.last.end : span.start]

    def statements(self, closing: str = "end") -> list[Statement]:
        found = []
        while self.peek().kind != closing:
            if not self.take(",", ";"):
                is_loop = [self.peek(k).value for k in (0, 1, 3)] == ["for", "(", "in"]
                found += self.loop() if is_loop else [self.statement()]
                if self.peek().kind not in (",", ";", closing) and not self.starts_a_line():
                    raise self.unexpected("an operator or the end of the line")
        return found

    def loop(self) -> list[Statement]:
        """The steps of a series. They start after its first value."""
        word, name = self.peek(), self.peek(2)
        self.position += 4
        times = self.expression()
        self.expect(")", ")")
        if not times.is_range or times.children[0].kind != "number" or times.children[0].value < 2:
            raise foreign.no_loops(word.span)
        self.descend()
        if self.take("{"):
            body = self.statements("}")
            self.expect("}", "}")
        else:
            body = [self.statement()]
        self.depth -= 1
        if any(line.loop for line in body):
            raise foreign.no_loops(word.span)
        return [line._replace(loop=(Node("name", name.value, word.span), times)) for line in body]

    def statement(self) -> Statement:
        start, saved = self.peek().span, False
        if self.peek().value in _PREFIXES and self.peek(1).kind == ">":
            saved = _PREFIXES[self.peek().value]
            self.position += 2
        if self.peek().kind != "name":
            raise self.unexpected("a name to start the line")
        left, declared, sizes = self.postfix(), "", tuple[Node, ...]()
        if self.take(":"):
            head, sizes = _without_indices(left)
            if head.kind != "name":
                raise ModelError("A declaration looks like vector[N]:name.", left.span)
            declared, left = head.value, self.postfix()
        condition = self.expression() if self.take("|") else None
        operator = self.expect("~ or <-", "~", "<-", "<<-", "=")
        self.outcome = left.value if left.kind == "name" and operator.kind == "~" else ""
        right = self.expression()
        is_random = operator.kind == "~"
        if is_random and self.peek().value == "T" and self.peek(1).kind == "[" and not self.starts_a_line():
            right = _truncated(right, self.postfix())
        if condition and not is_random:
            raise ModelError(
                "Only a ~ line can have a condition.", condition.span, "Use ifelse(test, yes, no)."
            )
        targets, indices, link = _left_side(left)
        saved = saved or operator.kind == "<<-"
        span = start.to(self.last)
        return Statement(span, targets, right, is_random, indices, link, declared, sizes, condition, saved)

    def expression(self, loosest: int = 0) -> Node:
        self.descend()
        start = self.peek().span
        if self.take("~"):  # as in model.matrix(~ x + f)
            was_formula, self.is_formula = self.is_formula, True
            left = Node("prefix", "~", start, (self.expression(),))
            left.span, self.is_formula = start.to(self.last), was_formula
        elif prefix := self.take(*OPERAND_LEVEL):
            operand = self.expression(OPERAND_LEVEL[prefix.kind])
            left = (
                operand
                if prefix.kind == "+"
                else Node("prefix", prefix.kind, start.to(self.last), (operand,))
            )
        else:
            left = self.postfix()
        while (level := LEVEL_OF.get(self.peek().kind, -1)) >= loosest:
            operators, operands = [], [left]
            while token := self.take(*_LEVELS[level]):
                operators.append(token.kind)
                operands.append(self.expression(level if token.kind == "^" else level + 1))
            if len(operators) > 1 and (
                level == LEVEL_OF["<"] or (level == LEVEL_OF[":"] and not self.is_formula)
            ):
                raise ModelError("These operators do not chain.", start.to(self.last), "Join tests with &.")
            left = Node("chain", tuple(operators), start.to(self.last), tuple(operands))
        self.depth -= 1
        return left

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise ModelError(
                f"This is nested more than {MAX_NESTING} deep.",
                self.peek().span,
                "Name a part of it with <-.",
            )

    def postfix(self) -> Node:
        start, depth = self.peek().span, self.depth
        node = self.atom()
        while self.take("["):
            self.descend()
            indices = [self.index()]
            while self.take(","):
                indices.append(self.index())
            self.expect("a comma or ]", "]")
            node = Node("index", None, start.to(self.last), (node, *indices))
        self.depth = depth
        return node

    def index(self) -> Node:
        return Node("blank", None, self.peek().span) if self.peek().kind in (",", "]") else self.expression()

    def atom(self) -> Node:
        if self.is_formula and (dot := self.take(".")):
            return Node("name", ".", dot.span)
        if self.is_formula and [self.peek(k).kind for k in range(4)] == ["name", ":", ":", "name"]:
            self.position += 3  # a package, as in splines::ns
        token = self.expect("a number, a name or (", "number", "name", "text", "(")
        if token.kind == "(":
            inner = self.expression()
            self.expect(")", ")")
            return inner
        if token.kind == "number":
            return Node("number", float(token.value.rstrip("L")), token.span)
        if token.kind == "name" and self.take("("):
            return self.call(token)
        return Node(token.kind, token.value, token.span)

    def call(self, function: Token) -> Node:
        arguments, keywords = [], []
        if function.value.endswith(tuple(DENSITY_SUFFIXES)):
            is_marked = self.take("!")  # rethinking's mark on the outcome, which it may just call Y
            arguments, keywords = [self.expression(LEVEL_OF["&"])], [""]
            if is_marked and self.outcome and (arguments[0].kind, arguments[0].value) == ("name", "Y"):
                arguments = [Node("name", self.outcome, arguments[0].span)]
            self.take("|", ",")
        while not self.take(")"):
            named = self.peek().kind == "name" and self.peek(1).kind == "="
            keywords.append(self.peek().value if named else "")
            self.position += 2 * named
            arguments.append(self.expression())
            if not self.take(",") and self.peek().kind != ")":
                if self.peek().kind == "end" or self.starts_a_line():
                    raise ModelError("The bracket of this call is never closed.", function.span)
                raise self.unexpected("a comma or )")
        return Node("call", function.value, function.span.to(self.last), tuple(arguments), tuple(keywords))


def _without_indices(node: Node) -> tuple[Node, tuple[Node, ...]]:
    return (node.children[0], node.children[1:]) if node.kind == "index" else (node, ())


def _left_side(left: Node) -> tuple[tuple[Node, ...], tuple[Node, ...], str]:
    link = ""
    if left.kind == "call" and left.value != "c" and len(left.children) == 1:
        link, left = left.value, left.children[0]
    head, indices = _without_indices(left)
    targets = head.children if head.is_call("c") else (head,)
    if not targets or any(target.kind != "name" for target in targets) or (link and len(targets) > 1):
        raise ModelError("The left side must be a name, name[index], c(a, b) or link(name).", left.span)
    return targets, indices, link


def _truncated(distribution: Node, limits: Node) -> Node:
    """Stan's `T[lower, upper]`."""
    if len(limits.children) != 3:
        raise ModelError(
            "Truncation is written T[lower, upper], where either may be left empty.", limits.span
        )
    pairs = zip(("", "lower", "upper"), (distribution, *limits.children[1:]), strict=True)
    given = {keyword: node for keyword, node in pairs if node.kind != "blank"}
    return Node("call", "truncated", distribution.span.to(limits.span), tuple(given.values()), tuple(given))


def _foreign_syntax(tokens: list[Token]) -> ModelError | None:
    for token, following in pairwise(tokens):
        if (token.value, following.kind) == ("model", "{"):
            return ModelError("A model is just its lines.", token.span, "Leave out model { } and its loops.")
        if (
            token.kind == "name"
            and following.kind == "("
            and (error := foreign.refusal(token.value, token.span))
        ):
            return error
    return None


def _parsed(text: str, read: Callable[[_Parser], T]) -> T:
    try:
        return read(_Parser(text))
    except ModelError as error:
        cause = _foreign_syntax(tokenise(text))
        is_cause = cause and cause.span and error.span and cause.span.start <= error.span.end
        raise (cause if cause and is_cause else error) from None


def parse_expression(text: str) -> Node:
    def whole(parser: _Parser) -> Node:
        node = parser.expression()
        parser.expect("an operator or the end", "end")
        return node

    return _parsed(text, whole)


def parse_formulas(text: str) -> list[tuple[Node, Node]]:
    """The two sides of each `y ~ x`, in which `a:b:c` and a dot may stand."""

    def sides(parser: _Parser) -> list[tuple[Node, Node]]:
        parser.is_formula, found = True, list[tuple[Node, Node]]()
        while parser.peek().kind != "end" or not found:
            left = parser.expression()
            parser.expect("~", "~")
            found.append((left, parser.expression()))
            if not (parser.take(";") or parser.peek().kind == "end" or parser.starts_a_line()):
                raise parser.unexpected("an operator or the end of the formula")
        return found

    return _parsed(text, sides)


@lru_cache(maxsize=8)  # a model is built again for each of many data sets
def parse(text: str) -> tuple[Statement, ...]:
    statements = _parsed(text, _Parser.statements)
    if not any(statement.is_random for statement in statements):
        raise ModelError("The model has no ~ line.", statements[0].span if statements else None)
    return tuple(statements)
