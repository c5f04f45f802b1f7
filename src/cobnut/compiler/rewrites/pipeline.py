"""The order of the rewrites."""

from functools import partial

from cobnut.compiler.ir.nodes import Block
from cobnut.compiler.ir.operations import Loop
from cobnut.compiler.passes.filled_arrays import recognise_builds
from cobnut.compiler.passes.pipeline import optimise, run_pass
from cobnut.compiler.rewrites.arithmetic import multiply_before_logs, share_work
from cobnut.compiler.rewrites.chunks import split_long_loops
from cobnut.compiler.rewrites.columns import store_by_columns
from cobnut.compiler.rewrites.groups import SortByGroup
from cobnut.compiler.rewrites.narrow_columns import SplitByType
from cobnut.compiler.rewrites.recurrences import SplitRecurrences
from cobnut.compiler.rewrites.repeated_rows import CollapseRows
from cobnut.compiler.rewrites.rewrite import Fired
from cobnut.compiler.rewrites.sufficient_statistics import summarise_sums
from cobnut.compiler.rewrites.tabulate import Tabulate


def before_derivatives(function: Block, fired: Fired) -> Block:
    if not any(isinstance(op, Loop) for op in function.walk()):
        return function
    function = optimise(run_pass(recognise_builds, run_pass(partial(Tabulate.of, fired=fired), function)))
    for rewrite in (summarise_sums, CollapseRows.of, SortByGroup.of, SplitByType.of, SplitRecurrences.of):
        before = len(fired)
        rewritten = run_pass(partial(rewrite, fired=fired), function)
        if len(fired) > before:  # rearranged rows are looked up through their new order, until tabulated
            function = optimise(run_pass(partial(Tabulate.of, fired=[]), optimise(rewritten)))
    return function


def after_derivatives(function: Block, fired: Fired) -> Block:
    function = optimise(run_pass(recognise_builds, run_pass(share_work, optimise(function))))
    if (split := run_pass(partial(split_long_loops, fired=fired), function)) is not function:
        function = optimise(split)
    return run_pass(partial(multiply_before_logs, fired=fired), store_by_columns(function))
