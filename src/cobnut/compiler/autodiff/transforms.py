"""Derivatives of whole functions, by the parameters at the positions `wrt`. They compose in any order.

A derivative that may be differentiated `again` rejects the points at which it has a kink, where the chain
rule would give a wrong number. The last one of a chain need not, and is faster for it. `generic` says that
the chosen arguments hold parameters only, and no data; see `infinities.py`.
"""

from collections.abc import Sequence

from cobnut.compiler.autodiff.activity import NotDifferentiable, find_active
from cobnut.compiler.autodiff.forward import Tangents
from cobnut.compiler.autodiff.infinities import Infinities
from cobnut.compiler.autodiff.reverse import pull_back
from cobnut.compiler.autodiff.snapshots import take_snapshots
from cobnut.compiler.autodiff.tapes import without_stack
from cobnut.compiler.ir.builder import Builder, current
from cobnut.compiler.ir.emit import fold
from cobnut.compiler.ir.nodes import FLOAT, Block, Value, constant
from cobnut.compiler.ir.operations import Build
from cobnut.compiler.passes.pipeline import optimise, run_pass
from cobnut.compiler.passes.rewriter import Rewriter, copy_param


def jvp(function: Block, wrt: Sequence[int], *, again: bool = True, generic: bool = False) -> Block:
    """`(*arguments, *tangents of those chosen) -> (*results, *their tangents)`, by forward mode."""
    function = optimise(function) if function.find(Build) else function
    infinities = _infinities(function, wrt, generic)
    with Builder() as builder:
        arguments = [copy_param(builder.root, param) for param in function.params]
        seeds = {function.params[k]: copy_param(builder.root, function.params[k]) for k in wrt}
        tangents = Tangents(infinities, seeds, again)
        builder.root.yields = [*tangents.inline(function, arguments), *map(tangents.shadow, function.yields)]
    return builder.root


def vjp(function: Block, wrt: Sequence[int], *, again: bool = True) -> Block:
    """`(*arguments, *a cotangent for each result) -> cotangents of those chosen`, by reverse mode."""
    with Builder() as builder:
        root = builder.root
        results = Rewriter().inline(function, [copy_param(root, param) for param in function.params])
        root.yields = [sum((_dot(result, root.add_param(result.type)) for result in results), constant(0.0))]
    weighted = grad(root, wrt, again=again)
    del weighted.yields[0]
    return weighted


def grad(function: Block, wrt: Sequence[int], *, again: bool = True, generic: bool = False) -> Block:
    """`(*arguments) -> (*results, *gradients of the last)`. It is `vjp` with a cotangent known to be one."""
    if function.yields[-1].type != FLOAT:
        raise NotDifferentiable("Only a function whose last result is one float has a gradient.")
    with Builder(run_pass(take_snapshots, optimise(without_stack(function)))) as builder:
        root = builder.root
        root.yields += pull_back(root, [root.params[k] for k in wrt], _infinities(root, wrt, generic), again)
    return root


def _infinities(function: Block, wrt: Sequence[int], generic: bool) -> Infinities:
    chosen = [function.params[k] for k in wrt]
    if any(param.element != FLOAT for param in chosen):
        raise NotDifferentiable("Only floats, and arrays of them, can be differentiated by.")
    return Infinities(function, find_active(function, chosen), chosen if generic else ())


def _dot(a: Value, b: Value, index: Sequence[Value] = ()) -> Value:
    builder = current()
    if not a.is_buffer:
        return a * b
    if len(index) == len(a.shape):
        return builder.load(a, index) * builder.load(b, index)
    return fold(builder.size(a, len(index)), lambda i, total: [total + _dot(a, b, [*index, i])], [0.0])[0]
