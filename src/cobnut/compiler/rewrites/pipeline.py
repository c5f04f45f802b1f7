"""The order of the rewrites."""

from collections.abc import Callable
from functools import partial

from cobnut.compiler.ir.nodes import Block
from cobnut.compiler.ir.operations import Loop
from cobnut.compiler.passes.filled_arrays import recognise_builds
from cobnut.compiler.passes.pipeline import optimise, run_pass
from cobnut.compiler.rewrites import rows
from cobnut.compiler.rewrites.arithmetic import multiply_before_logs, share_work
from cobnut.compiler.rewrites.carrying import CarrySquares, CarryStored
from cobnut.compiler.rewrites.chunks import split_long_loops
from cobnut.compiler.rewrites.columns import store_by_columns
from cobnut.compiler.rewrites.recurrences import SplitRecurrences
from cobnut.compiler.rewrites.rewrite import Fired
from cobnut.compiler.rewrites.sufficient_statistics import summarise_sums
from cobnut.compiler.rewrites.tabulate import Tabulate

SHRINKING_DATA: list[Callable[[Block, Fired], Block]] = [
    summarise_sums,
    partial(rows.rearrange, rows.without_repeats),
]
_REORDERING: list[Callable[[Block, Fired], Block]] = [
    partial(rows.rearrange, rows.by_group),
    partial(rows.rearrange, rows.by_type),
    CarryStored.of,
    CarrySquares.of,
    SplitRecurrences.of,
]


def before_derivatives(function: Block, fired: Fired) -> Block:
    if not function.find(Loop):
        return function
    function = optimise(recognise_builds(run_pass(partial(Tabulate.of, fired=fired), function)))
    for rewrite in (*SHRINKING_DATA, *_REORDERING):
        if not function.find(Loop):
            break
        before = len(fired)
        rewritten = rewrite(function, fired)
        if len(fired) > before:  # rearranged rows are looked up through their new order, until tabulated
            function = optimise(Tabulate.of(optimise(rewritten), []))
    return function


def after_derivatives(function: Block, fired: Fired) -> Block:
    function = optimise(recognise_builds(run_pass(share_work, optimise(function))))
    if (split := split_long_loops(function, fired)) is not function:
        function = optimise(split)
    return run_pass(partial(multiply_before_logs, fired=fired), store_by_columns(function))
