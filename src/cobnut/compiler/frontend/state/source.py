"""The syntax tree of a live function, checked against its code object."""

import ast
import dis
import linecache
import os
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from cobnut.compiler.errors import CompileError, Location

FunctionNode = ast.FunctionDef | ast.Lambda

_OWN = str(Path(__file__).parents[3])
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_SITES = [f"{os.sep}{name}{os.sep}" for name in ("site-packages", "dist-packages")]
# The instructions that carry a function's meaning, by how their names start in any version of Python.
_ON_VARIABLES = ("LOAD_FAST", "STORE_FAST")  # which newer versions fuse in pairs
_TELLING = (
    "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON", "LOAD_GLOBAL", "LOAD_DEREF", "STORE_", "BINARY_",
    "COMPARE_", "UNARY_", "CONTAINS_", "IS_", "KW_NAMES", "RETURN",
)  # fmt: skip


def is_own(filename: str) -> bool:
    return filename.startswith(_OWN)


def is_installed(filename: str) -> bool:
    is_in_a_site = any(part in filename for part in _SITES)  # the user's own, or the system's beside a venv's
    return (is_in_a_site or filename.startswith((*_INSTALLED, "<frozen"))) and not is_own(filename)


def syntax_of(function: FunctionType) -> FunctionNode:
    code = function.__code__
    if is_own(code.co_filename) and code.co_name != "<lambda>":
        return _own_syntax(code, code.co_filename, code.co_firstlineno)
    for _ in range(2):
        text = text_of(code.co_filename, function.__globals__)
        if node := _matching_node(code, text):
            return node
        linecache.checkcache(code.co_filename)  # the file may have been edited and loaded again
    where = Location(code.co_filename, code.co_firstlineno)
    if not text or code.co_filename == "<string>":  # `exec` uses that name too, not only `python -c`
        instead = "Define it in a file or a notebook, not at the plain prompt or through exec."
        raise CompileError(f"Python has kept no source for `{function.__name__}`.", instead, where)
    reason = f"The source of `{function.__name__}` has changed since Python loaded it."
    raise CompileError(reason, "Reload the module, or restart Python.", where)


def text_of(filename: str, namespace: dict[str, object] | None = None) -> str:
    if filename == "<string>" and sys.argv[:1] == ["-c"]:
        return sys.orig_argv[-len(sys.argv)]
    return "".join(linecache.getlines(filename, namespace))


@lru_cache(maxsize=1024)
def _own_syntax(code: CodeType, filename: str, first_line: int) -> FunctionNode:
    """Parse just the function's lines, which is much quicker than its whole module."""
    lines = linecache.getlines(filename)
    last_line = max(end or 0 for inner in code_objects(code) for _, end, _, _ in inner.co_positions())
    indent = len(lines[first_line - 1]) - len(lines[first_line - 1].lstrip())
    while last_line < len(lines) and not lines[last_line][: indent + 1].strip(" \n)"):
        last_line += 1
    header = "\n" * (first_line - 2) + ("if True:\n" if indent else "\n" * (first_line > 1))
    node: Any = ast.parse(header + "".join(lines[first_line - 1 : last_line])).body[0]
    return node.body[0] if indent else node  # type: ignore[no-any-return]


@lru_cache(maxsize=64)
def _parsed(text: str) -> tuple[list[FunctionNode], list[CodeType]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            module = compile(tree, "", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError:
        return [], []
    return [node for node in ast.walk(tree) if isinstance(node, FunctionNode)], list(code_objects(module))


def code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from code_objects(inner)


def _matching_node(code: CodeType, text: str) -> FunctionNode | None:
    nodes, compiled = _parsed(text)
    # A test runner rewrites `assert`, so there the bytecode cannot be compared.
    rewritten = any(name.startswith("@") for name in names_in(code))
    twins = [c for c in compiled if (c.co_name, c.co_firstlineno) == (code.co_name, code.co_firstlineno)]
    if not any(rewritten or twin == code or _essence(twin) == _essence(code) for twin in twins):
        return None
    spans = [(line, a, b) for line, _, a, b in code.co_positions() if line and a is not None and b]
    candidates = []
    for node in nodes:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        if first == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name:
            body = node.body if isinstance(node, ast.Lambda) else node
            start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
            if isinstance(node, ast.FunctionDef) or all(start <= (line, a) <= end for line, a, _ in spans):
                candidates.append(node)
    return candidates[-1] if candidates else None  # of lambdas nested on one line, the innermost that fits


def _essence(code: CodeType) -> list[Any]:
    """What stays the same whether a function is compiled alone, as notebooks do, or with its module."""
    parts: list[Any] = [sorted(code.co_names), code.co_varnames]
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            parts.append(_essence(step.argval))
        elif step.opname.startswith(_ON_VARIABLES):
            parts += step.argval if isinstance(step.argval, tuple) else [step.argval]
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            parts.append(step.argval)
        elif step.opname.startswith(_TELLING):
            parts.append(
                (step.opname, step.argval if isinstance(step.argval, frozenset) else repr(step.argval))
            )
        elif step.opname.startswith("POP_JUMP"):
            parts.append(step.opname)
    return parts


def is_users(kind: type) -> bool:
    """Whether the class has its source outside all libraries, as in a script or a notebook."""
    module = sys.modules.get(kind.__module__)
    filename = getattr(module, "__file__", None)
    if filename is None:
        return module is None or kind.__module__ == "__main__"
    return not is_installed(filename) and not is_own(filename)


def is_library_code(code: CodeType) -> bool:
    return is_installed(code.co_filename) or is_own(code.co_filename)


def names_in(code: CodeType) -> set[str]:
    """Of the globals and attributes that it mentions."""
    return {name for inner in code_objects(code) for name in inner.co_names}


def globals_of(function: FunctionType) -> list[object]:
    namespace = function.__globals__
    return [namespace[name] for name in names_in(function.__code__) if name in namespace]


def captured_by(function: FunctionType) -> dict[str, object]:
    captured = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a cell that is still empty
            captured[name] = cell.cell_contents
    return captured
