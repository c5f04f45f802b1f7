"""Which names a piece of Python reads and writes, and which it still needs later."""

import ast
from collections.abc import Iterable, Sequence
from functools import lru_cache

_JUMPS = (ast.Return, ast.Break, ast.Continue, ast.Raise)
_SCOPES = (ast.FunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@lru_cache(maxsize=1 << 14)
def assigned(node: ast.AST) -> frozenset[str]:
    """The names that the node may bind in the scope around it."""
    if isinstance(node, ast.Name):
        return frozenset(() if isinstance(node.ctx, ast.Load) else [node.id])
    if isinstance(node, (*_SCOPES, ast.ClassDef)):
        return frozenset([node.name] if hasattr(node, "name") else ())
    if isinstance(node, ast.alias):
        return frozenset([(node.asname or node.name).partition(".")[0]])
    children = node.ifs if isinstance(node, ast.comprehension) else ast.iter_child_nodes(node)
    captured = (
        getattr(node, "name", None) or getattr(node, "rest", None) if isinstance(node, ast.pattern) else None
    )
    return frozenset([captured] if captured else ()).union(*map(assigned, children))


@lru_cache(maxsize=1 << 14)
def exposed(node: ast.AST) -> frozenset[str]:
    """The names that the node may read before it has bound them."""
    if isinstance(node, ast.Name):
        return frozenset([node.id] if isinstance(node.ctx, ast.Load) else ())
    if isinstance(node, ast.AugAssign):
        return assigned(node.target) | exposed(node.target) | exposed(node.value)
    if isinstance(node, ast.For):
        return (
            exposed(node.iter)
            | exposed(node.target)
            | live(node.body) - assigned(node.target)
            | live(node.orelse)
        )
    if isinstance(node, (ast.While, ast.If)):
        return exposed(node.test) | live(node.body) | live(node.orelse)
    inside = frozenset().union(*map(exposed, ast.iter_child_nodes(node)))
    if isinstance(node, _COMPREHENSIONS):
        targets = frozenset().union(*(assigned(part.target) for part in node.generators))
        return inside - targets | exposed(node.generators[0].iter)
    if isinstance(node, _SCOPES):
        return inside - {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
    return inside


def live(statements: Sequence[ast.stmt], afterwards: Iterable[str] = ()) -> frozenset[str]:
    """The names needed before the statements, given those needed after them or wherever they jump to."""
    needed = later = frozenset(afterwards)
    for statement in reversed(statements):
        if isinstance(statement, ast.Assign):
            needed -= assigned(statement)
        elif contains(statement, (ast.Break, ast.Continue)):
            needed |= later
        needed |= exposed(statement)
    return needed


@lru_cache(maxsize=1 << 12)
def contains(node: ast.AST, kinds: tuple[type, ...]) -> bool:
    """Whether the node holds one of these kinds, outside nested functions."""
    children = () if isinstance(node, _SCOPES) else ast.iter_child_nodes(node)
    return isinstance(node, kinds) or any(contains(child, kinds) for child in children)


@lru_cache(maxsize=1 << 10)
def captured_names(function: ast.AST) -> frozenset[str]:
    """The names that may be read from any point: by nested functions, by `finally`, and by `eval`."""
    nodes = list(ast.walk(function))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    if not names.isdisjoint(("eval", "locals", "vars")):
        return frozenset(names | {node.arg for node in nodes if isinstance(node, ast.arg)})
    nested: list[ast.AST] = [node for node in nodes if isinstance(node, _SCOPES) and node is not function]
    nested += [statement for node in nodes if isinstance(node, ast.Try) for statement in node.finalbody]
    return frozenset().union(*map(exposed, nested))


@lru_cache(maxsize=1 << 10)
def needed_around_loops(function: ast.AST) -> dict[ast.AST, frozenset[str]]:
    """For each loop of a function, the names needed by its next iteration or after it."""
    found: dict[ast.AST, frozenset[str]] = {}

    def visit(statements: Sequence[ast.stmt], afterwards: frozenset[str], always: frozenset[str]) -> None:
        for position, statement in enumerate(statements):
            if contains(statement, (ast.For, ast.While)):
                needed = live(statements[position + 1 :], afterwards)
                if isinstance(statement, (ast.For, ast.While)):
                    needed |= exposed(statement)
                    found[statement] = needed | always
                clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
                handlers = [clause.body for clause in clauses]
                for body in [
                    getattr(statement, part, ()) for part in ("body", "orelse", "finalbody")
                ] + handlers:
                    later = needed | afterwards | (exposed(statement) if handlers else frozenset())
                    # An exception may skip the assignments that follow a loop.
                    visit(body, later, always | later if isinstance(statement, ast.Try) else always)

    if isinstance(function, ast.FunctionDef):
        visit(function.body, frozenset(), captured_names(function))
    return found


@lru_cache(maxsize=1 << 10)
def local_names(function: ast.AST) -> frozenset[str]:
    body = function.body if isinstance(function, ast.FunctionDef) else []
    shared = {name for statement in body if isinstance(statement, ast.Nonlocal) for name in statement.names}
    walrus = assigned(function.body) if isinstance(function, ast.Lambda) else frozenset()
    return walrus.union(*map(assigned, body)) - shared - global_names(function)


@lru_cache(maxsize=1 << 10)
def global_names(function: ast.AST) -> frozenset[str]:
    """Those that it declares `global`."""
    if isinstance(function, ast.Global):
        return frozenset(function.names)
    children = [
        child for child in ast.iter_child_nodes(function) if not isinstance(child, (*_SCOPES, ast.expr))
    ]
    return frozenset().union(*map(global_names, children))


@lru_cache(maxsize=1 << 10)
def last_lines(function: ast.AST) -> dict[str, int]:
    """For each name that a function binds, where the last of its outermost statements that do so ends."""
    body = function.body if isinstance(function, ast.FunctionDef) else []
    return {name: statement.end_lineno or 0 for statement in body for name in assigned(statement)}


def is_tick(node: ast.AST) -> bool:
    """Whether this is `something += 1`, with any constant."""
    return (
        isinstance(node, ast.AugAssign)
        and isinstance(node.op, ast.Add)
        and isinstance(node.value, ast.Constant)
    )


@lru_cache(maxsize=1 << 10)
def counters(function: ast.AST) -> frozenset[str]:
    """The `global` and `nonlocal` names that the function only ever counts up."""
    nodes = list(ast.walk(function))
    ticked = {node.target for node in nodes if isinstance(node, ast.AugAssign) and is_tick(node)}
    shared = {name for node in nodes if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names}
    return frozenset(
        shared - {node.id for node in nodes if isinstance(node, ast.Name) and node not in ticked}
    )


def needed_by_handlers(node: ast.Try, names: Iterable[str]) -> frozenset[str]:
    """Which of a function's names may be read once an exception has left the body."""
    return frozenset().union(
        *(
            live(clause.body, () if isinstance(clause.body[-1], ast.Return) else names)
            | frozenset(names if contains(clause, (ast.Break, ast.Continue, ast.Raise)) else ())
            for clause in node.handlers
        )
    )


def asks_what_was_caught(clause: ast.ExceptHandler) -> bool:
    """Whether it reads its exception, or raises it again."""
    return clause.name in live(clause.body) or any(
        isinstance(node, ast.Raise) and node.exc is None for node in ast.walk(clause)
    )


def jumps_out(node: ast.AST) -> bool:
    if isinstance(node, (ast.For, ast.While)):
        return contains(node, (ast.Return,)) or any(map(jumps_out, node.orelse))
    children = () if isinstance(node, _SCOPES) else ast.iter_child_nodes(node)
    return isinstance(node, (ast.Return, ast.Break, ast.Continue)) or any(map(jumps_out, children))


def mentions(node: ast.AST, words: Sequence[str]) -> bool:
    return any(isinstance(inner, ast.Constant) and inner.value in words for inner in ast.walk(node))


def always_jumps(statements: Sequence[ast.stmt]) -> bool:
    if statements and isinstance(statements[-1], ast.If):
        return always_jumps(statements[-1].body) and always_jumps(statements[-1].orelse)
    return bool(statements) and isinstance(statements[-1], _JUMPS)
