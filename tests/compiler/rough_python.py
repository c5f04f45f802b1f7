"""How much of a function's result is rounding: Python runs it with the last digits of every step changed.

A change depends on the value alone, or for a function such as `tanh` on its argument. So equal formulas
stay equal, and zero stays zero. An exact tie is no excuse for a mismatch; cancellation, chaos and a near
tie are.
"""

import ast
import math
from functools import partial

import numpy as np
import pandas as pd

_CHANGE = 4 * np.finfo(float).eps


class _Roughener(ast.NodeTransformer):
    def visit_BinOp(self, node):
        return ast.Call(ast.Name("rough", ast.Load()), [self.generic_visit(node)], [])

    def visit_Call(self, node):
        """Only those of modules, whose results are never the caller's own arrays."""
        self.generic_visit(node)
        if node.keywords or ast.unparse(node.func).partition(".")[0] not in (
            "np",
            "math",
            "special",
            "stats",
        ):
            return node
        return ast.Call(ast.Name("rough_call", ast.Load()), [node.func, *node.args], [])

    def visit_AugAssign(self, node):
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return node
        name = node.target.id
        return [node, *ast.parse(f"{name} = rough({name}) if isinstance({name}, float) else {name}").body]


def rough_versions(text, count):
    """Of the `function` that the text defines."""
    code = compile(ast.fix_missing_locations(_Roughener().visit(ast.parse(text))), "<rough>", "exec")
    for multiplier in (np.random.default_rng(0).integers(1 << 62, size=count) * 2 + 1).tolist():
        namespace = {"rough": partial(_rough, multiplier), "rough_call": partial(_rough_call, multiplier)}
        exec(code, namespace)
        yield namespace["function"]


def _rough_call(multiplier, function, *args):
    is_elementwise = isinstance(function, np.ufunc) and len(args) == 1
    return _rough(multiplier, function(*args), *args[:is_elementwise])


def _rough(multiplier, value, key=None):
    key = value if key is None else key
    if isinstance(value, complex) or (isinstance(value, np.ndarray) and value.dtype == complex):
        return _rough(multiplier, value.real) + 1j * _rough(multiplier, value.imag)
    if isinstance(value, float):
        fraction = math.frexp(key)[0] if math.isfinite(key) else 0
        return value * (1 + _CHANGE * (int(fraction * 2**53) * multiplier % 2**64 / 2**63 - 1))
    if not isinstance(value, np.ndarray | pd.Series | pd.DataFrame) or np.asarray(value).dtype != float:
        return value
    digits = (np.frexp(np.asarray(key, float))[0] * 2**53).astype(np.int64).astype(np.uint64)
    return value * (1 + _CHANGE * (digits * np.uint64(multiplier) / 2**63 - 1))
