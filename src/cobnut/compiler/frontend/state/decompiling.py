"""The syntax tree of a formula that was compiled for `eval`, for which Python keeps no source."""

import ast
import dis
from contextlib import suppress
from types import CodeType
from typing import Any

from cobnut.compiler.errors import CompileError

_SILENT = ("RESUME", "PUSH_NULL", "PRECALL", "EXTENDED_ARG", "RETURN_VALUE")


def formula_of(code: CodeType) -> ast.expr:
    """Arithmetic, names, items and calls. The tree counts only if it compiles to the very same code."""
    with suppress(LookupError, SyntaxError, TypeError):
        tree = ast.fix_missing_locations(ast.Expression(_rebuilt(code)))
        if _steps(compile(tree, code.co_filename, "eval")) == _steps(code):
            return tree.body
    raise CompileError("Python has kept no source for this code.", "Give `eval` the text.")


def _steps(code: CodeType) -> list[tuple[str, str]]:
    return [(step.opname, repr(step.argval)) for step in dis.get_instructions(code)]


def _rebuilt(code: CodeType) -> ast.expr:
    stack: list[Any] = []
    for step in dis.get_instructions(code):
        match step.opname:
            case "LOAD_NAME":
                stack.append(ast.Name(step.argval, ast.Load()))
            case "LOAD_CONST" | "LOAD_SMALL_INT" | "RETURN_CONST":
                stack.append(ast.Constant(step.argval))
            case "LOAD_ATTR" | "LOAD_METHOD":
                stack.append(ast.Attribute(stack.pop(), step.argval, ast.Load()))
            case "UNARY_NEGATIVE":
                stack.append(ast.UnaryOp(ast.USub(), stack.pop()))
            case "BINARY_SUBSCR" | "BINARY_OP" if step.argrepr in ("", "[]"):
                stack[-2:] = [ast.Subscript(stack[-2], stack[-1], ast.Load())]
            case "BINARY_OP":
                pattern: Any = ast.parse(f"a {step.argrepr} b", mode="eval").body
                stack[-2:] = [ast.BinOp(stack[-2], pattern.op, stack[-1])]
            case "CALL":
                start = len(stack) - step.argval - 1
                stack[start:] = [ast.Call(stack[start], stack[start + 1 :], [])]
            case name if name not in _SILENT:
                raise KeyError(name)
    return stack[0]  # type: ignore[no-any-return]
