"""Statements to text, so that a model made by a program can be shown, saved and edited as `~` lines."""

import re
from collections.abc import Iterable

from cobnut.model.errors import ModelError
from cobnut.model.languages.syntax import Node, Statement
from cobnut.model.languages.tilde import LEVEL_OF, OPERAND_LEVEL, PLAIN_NAME


def _quoted(text: str, quotes: str) -> str:
    quote = next((mark for mark in quotes if mark not in text), None)
    if quote is None or "\n" in text:
        raise ModelError(f"{text!r} cannot be written in a model, because of its quotes or line breaks.")
    return f"{quote}{text}{quote}"


def quoted_name(name: str) -> str:
    return name if re.fullmatch(PLAIN_NAME, name) and not name.endswith(".") else _quoted(name, "`")


def _number(value: float) -> str:
    return repr(float(value)).removesuffix(".0").replace("inf", "1e999")


def _list(nodes: Iterable[Node]) -> str:
    return ", ".join(map(expression, nodes))


def expression(node: Node, loosest: int = 0, for_python: bool = False) -> str:
    """In brackets, if it binds more loosely than its place demands. `for_python` writes it as a label."""

    def part(child: Node, loosest: int = 0) -> str:
        return expression(child, loosest, for_python)

    level, children = len(LEVEL_OF), node.children
    if node.kind == "chain":
        level, spelt = LEVEL_OF[node.value[0]], {":": ":", "^": " ** " if for_python else "^"}
        marks = ["", *(spelt.get(operator, f" {operator} ") for operator in node.value)]
        text = "".join(mark + part(child, level + 1) for mark, child in zip(marks, children, strict=True))
    elif (node.kind, node.value) == ("prefix", "~"):
        text = f"~ {part(children[0])}"
    elif node.kind == "prefix":
        level = OPERAND_LEVEL[node.value] - 1 if node.value == "!" else LEVEL_OF[":"]
        text = node.value + part(children[0], OPERAND_LEVEL[node.value])
    elif node.kind == "number":
        level, text = 0 if node.value < 0 else level, _number(node.value)
    elif node.kind == "call":  # Stan's densities would read a | in an argument as a comma
        named = zip(node.keywords, children, strict=True)
        shown = (pair for pair in named if not for_python or pair[0] != "learnt")
        arguments = ((f"{quoted_name(key)}=" if key else "") + part(child, 1) for key, child in shown)
        text = f"{quoted_name(node.value)}({', '.join(arguments)})"
    elif node.kind == "index":
        text = f"{part(children[0], level)}[{', '.join(map(part, children[1:]))}]"
    else:
        text = (
            ""
            if node.kind == "blank"
            else quoted_name(node.value)
            if node.kind == "name"
            else _quoted(node.value, "'\"")
        )
    return text if level >= loosest else f"({text})"


def line(statement: Statement) -> str:
    left = _list(statement.targets)
    left = f"c({left})" if len(statement.targets) > 1 else left
    left += f"[{_list(statement.indices)}]" if statement.indices else ""
    left = f"{quoted_name(statement.link)}({left})" if statement.link else left
    if statement.declared:
        left = statement.declared + (f"[{_list(statement.sizes)}]" if statement.sizes else "") + f":{left}"
    left += f" | {expression(statement.condition)}" if statement.condition else ""
    operator = "~" if statement.is_random else "<<-" if statement.saved else "<-"
    return f"{left} {operator} {expression(statement.right)}"


def written(statements: Iterable[Statement]) -> str:
    return "\n".join(map(line, statements))
