"""The patterns of `match`, which Python itself tries on a subject that is data."""

import ast
from typing import Any

from cobnut.compiler.frontend.interpreter.scope import Scope
from cobnut.compiler.frontend.state import syntax
from cobnut.compiler.frontend.state.objects import UNBOUND
from cobnut.compiler.frontend.state.signals import NeedsStatic
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now


def captures_of(pattern: ast.pattern, subject: object, scope: Scope) -> dict[str, Any] | None:
    """The names that the pattern binds, or None if it does not match."""
    if not is_concrete(subject):
        raise NeedsStatic("The subject of a `match` must be known before the run.", "Use `if` and `elif`.")
    note = ast.Assign([ast.Name("$matched", ast.Store())], ast.Constant(True))
    trial = ast.Match(ast.Name("$subject", ast.Load()), [ast.match_case(pattern, None, [note])])
    code = compile(ast.fix_missing_locations(ast.Module([trial], [])), scope.filename, "exec")
    namespace = {
        name: value for name in syntax.exposed(pattern) if (value := scope.peek(name)) is not UNBOUND
    }
    namespace["$subject"] = subject
    run_now(exec, code, namespace)
    return {name: namespace[name] for name in syntax.assigned(pattern)} if "$matched" in namespace else None
