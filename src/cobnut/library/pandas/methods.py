"""The methods of columns and frames that have met a parameter, as pandas and polars have them.

Each is registered as `pandas.table.<name>`, for both libraries. One that a library lacks is never looked up.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.calling import attributes, calls, operators, subscripts
from cobnut.compiler.frontend.control import fork
from cobnut.compiler.frontend.registry import TABLE, overload, substitute_method
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import NeedsStatic
from cobnut.compiler.frontend.values import arrays, labelled, table_items
from cobnut.compiler.frontend.values.arrays import as_array
from cobnut.compiler.frontend.values.labelled import Labelled, as_labelled, elementwise, is_labelled
from cobnut.compiler.ir.emit import apply
from cobnut.compiler.ir.nodes import FLOAT
from cobnut.data.table_kinds import PANDAS, POLARS
from cobnut.library.arguments import F, known, only_default
from cobnut.library.pandas import gapped
from cobnut.library.signatures import Function, Numeric, Operand, Vector

AxisName = int | str | None
Summary = Callable[..., Numeric]  # one of `gapped`
TableMethod = Callable[..., object]

_AXES: dict[AxisName, int] = {0: 0, "index": 0, "rows": 0, 1: 1, "columns": 1}
# These are NaN if anything is to be skipped.
_SHOW_GAPS = (gapped.total, gapped.mean, gapped.variance, gapped.deviation, gapped.standard_error)
# These skip NaN even in polars.
_PASS_OVER_NAN = (gapped.least, gapped.greatest, gapped.place_of_least, gapped.place_of_greatest)


def method(*names: str) -> Callable[[F], F]:
    return overload(*(TABLE + name for name in names))


def _axis(table: Labelled, axis: AxisName) -> int | None:
    if known(axis, "axis") is not None and _AXES.get(axis, table.ndim) >= table.ndim:
        raise ValueError(f"No axis named {axis} for object type {table.kind.__name__}")
    return _AXES.get(axis)


# Reductions


def _reduced(table: Labelled, summary: Summary, axis: AxisName, skipna: bool, *options: object) -> Operand:
    along = _axis(table, axis) if table.ndim > 1 else _axis(table, axis or 0)

    def summarise(skips: bool) -> Operand:
        gaps = skips and table.gaps()
        if table.library == POLARS and table.type == FLOAT and summary in _PASS_OVER_NAN:
            gaps = operators.operate("or", gaps, calls.call(np.isnan, table.values))
        return calls.call(summary, table.values, gaps, along, *options)

    is_one_number = table.ndim == 1 or along is None
    may_have_gaps = table.library == PANDAS and table.type == FLOAT
    if skipna and is_one_number and may_have_gaps and summary in _SHOW_GAPS and not table.expects_gaps:
        # Most have none, and without the test a sum of squares can be reduced to a few statistics.
        whole = as_array(summarise(False)).at(())
        return fork(apply("ne", whole, whole), lambda: summarise(True), lambda: whole)
    result = summarise(skipna)
    if along is None or is_one_number:
        return result
    if table.library == POLARS:  # a frame of one row
        return table.holding(calls.call(np.atleast_2d, result), table.axes)
    return table.holding(result, [table.axes[1 - along]])


def _reduction(summary: Summary) -> TableMethod:
    return lambda table, axis=0, *, skipna=True: _reduced(table, summary, axis, skipna)


def _spread(summary: Summary) -> TableMethod:
    def spread(
        table: Labelled, axis: AxisName = 0, *, skipna: bool = True, ddof: int | None = None
    ) -> Operand:
        if table.library == POLARS and axis != 0:
            raise CompileError("Give `ddof` by name in compiled code.")
        return _reduced(table, summary, axis, skipna, table.is_table + 0 if ddof is None else ddof)

    return spread


def _running(summary: Summary) -> TableMethod:
    def running(table: Labelled, axis: AxisName = 0, *, skipna: bool = True) -> Labelled:
        gaps = skipna and table.gaps()
        return table.holding(calls.call(summary, table.values, gaps, _axis(table, axis or 0)))

    return running


def _label_of(summary: Summary) -> TableMethod:
    def label_of(table: Labelled) -> Operand:
        if table.ndim > 1 or isinstance(table.axes[0], labelled.Selected):
            raise NeedsStatic("This needs a column whose labels are known.", "Use `np.nanargmax`.")
        return subscripts.get_item(table.axes[0].tolist(), _reduced(table, summary, 0, True))

    return label_of


_REDUCTIONS: dict[tuple[str, ...], Summary] = {
    ("sum",): gapped.total, ("prod", "product"): gapped.product, ("mean",): gapped.mean,
    ("count",): gapped.count, ("min",): gapped.least, ("max",): gapped.greatest, ("median",): gapped.median,
    ("any",): gapped.any_of, ("all",): gapped.all_of, ("argmax", "arg_max"): gapped.place_of_greatest,
    ("argmin", "arg_min"): gapped.place_of_least,
}  # fmt: skip
for _names, _summary in _REDUCTIONS.items():
    method(*_names)(_reduction(_summary))
method("var")(_spread(gapped.variance))
method("std")(_spread(gapped.deviation))
method("sem")(_spread(gapped.standard_error))
method("cumsum", "cum_sum")(_running(gapped.running_total))
method("cumprod", "cum_prod")(_running(gapped.running_product))
method("idxmax")(_label_of(gapped.place_of_greatest))
method("idxmin")(_label_of(gapped.place_of_least))


# Element by element


def _arithmetic(name: str, reflected: bool = False) -> TableMethod:
    def arithmetic(table: Labelled, other: Operand, axis: AxisName | None = None) -> Labelled:
        if table.ndim > 1 and _AXES.get(axis) == 0 and as_array(other).ndim == 1:
            return _transposed(arithmetic(_transposed(table), other))
        return operators.operate(name, *(table, other)[:: -1 if reflected else 1])

    return arithmetic


def _transposed(table: Labelled) -> Labelled:
    return table.holding(arrays.copy(calls.call(np.transpose, table.values)), table.axes[::-1])


_OPERATORS = {"subtract": "sub", "multiply": "mul", "div": "truediv", "divide": "truediv"} | {
    name: name
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne")
}
for _name, _operator in _OPERATORS.items():
    method(_name)(_arithmetic(_operator))
for _name in ("add", "sub", "mul", "div", "truediv", "pow"):
    method(f"r{_name}")(_arithmetic(_OPERATORS[_name], reflected=True))
for _name in ("abs", "exp", "log", "log1p", "log10", "sqrt", "sin", "cos", "tanh"):
    method(_name)(lambda table, name=_name, /: calls.call(getattr(np, name), table))

method("T", "transpose")(_transposed)
method("dot")(lambda table, other: operators.operate("matmul", table, other))
method("astype")(lambda table, dtype: table.holding(calls.call(np.astype, table.values, dtype)))
method("round")(lambda table, decimals=0: table.holding(calls.call(np.round, table.values, decimals)))
method("between")(
    lambda table, left, right: elementwise(partial(calls.call, gapped.between), table, left, right)
)
method("len")(lambda table: table.shape[0])
method("values", "to_numpy")(
    lambda table, dtype=None, copy=False: calls.call(np.array if copy else np.asarray, table.values, dtype)
)
method("argsort")(lambda table: calls.call(np.argsort, table))
method("searchsorted")(lambda table, value, side="left": calls.call(np.searchsorted, table, value, side))
method("to_list")(lambda table: calls.call(attributes.get_attribute(table.values, "tolist")))
method("filter")(lambda table, predicate: _picked(table, predicate))


@method("copy", "clone")
def _copy(table: Labelled, deep: bool = True) -> Labelled:
    only_default(deep=(deep, True))
    return table.holding(arrays.copy(table.values))


def _picked(table: Labelled, mask: Operand) -> Labelled:
    if as_array(mask).type != "bool":
        raise CompileError("This takes only a mask in compiled code.")
    return table_items.get_item(table, "", mask)


@method("isna", "isnull", "is_null")
def _is_missing(table: Labelled) -> Labelled:
    gaps = table.gaps() or calls.call(np.zeros, table.shape, bool)
    return table.holding(gaps, table.axes)


@method("notna", "notnull", "is_not_null")
def _is_present(table: Labelled) -> Labelled:
    return operators.operate("invert", _is_missing(table))


@method("dropna", "drop_nulls")
def _without_missing(table: Labelled) -> Labelled:
    if table.ndim > 1:
        raise CompileError("Only a column can drop its missing values in compiled code.")
    return _picked(table, _is_present(table))


@method("where")
def _where(table: Labelled, cond: Operand, other: Operand = np.nan) -> Labelled:
    if table.ndim > 1 and any(is_labelled(x) and as_labelled(x).ndim == 1 for x in (cond, other)):
        raise CompileError("A frame's `where` takes frames and numbers in compiled code.")
    return elementwise(lambda x, keep, instead: calls.call(np.where, keep, x, instead), table, cond, other)


method("mask")(lambda table, cond, other=np.nan: _where(table, operators.operate("invert", cond), other))


@method("fillna", "fill_null")
def _filled(table: Labelled, value: Operand) -> Labelled:
    return table.holding(_where(table, _is_present(table), value), table.axes)


@method("clip")
def _clip(table: Labelled, lower: Operand = None, upper: Operand = None) -> Labelled:
    for bound, beyond in (lower, "lt"), (upper, "gt"):  # a bound that is NaN is no bound
        if bound is not None:
            table = _where(table, operators.operate("invert", operators.operate(beyond, table, bound)), bound)
    return table


@method("map", "apply")
def _map(table: Any, mapping: Any) -> Labelled:
    if table.ndim > 1:
        raise CompileError("Only a column can be mapped in compiled code.", "Use arithmetic on its columns.")
    if isinstance(table, Labelled):
        return table.holding(calls.call(_each, mapping, table.values))
    if callable(mapping):
        values = calls.call(_each, mapping, np.asarray(table))
    else:
        keys = list(mapping.axes[0] if isinstance(mapping, Labelled) else mapping)
        found = table.map(dict(zip(keys, range(len(keys)), strict=True))).astype(float).fillna(len(keys))
        options = mapping.values if isinstance(mapping, Labelled) else objects().own(list(mapping.values()))
        values = subscripts.get_item(calls.call(np.append, options, np.nan), found.to_numpy(dtype=int))
    return Labelled(as_array(values), PANDAS, table.axes)


substitute_method("pandas.Series", "map", "apply", interpreted=False)(_map)  # the column may hold text


def _each(function: Function, values: Vector) -> Vector:
    return np.array([function(value) for value in values])


# Moving elements about


def _rearranging(name: str) -> TableMethod:
    def rearrange(table: Labelled, *args: object, **kwargs: object) -> Operand:
        if name == "reset_index":
            only_default(drop=(kwargs.get("drop"), True))
        if kwargs.keys() & {"fill_value", "inplace", "key"}:
            raise CompileError(f"This option of `.{name}` is not supported in compiled code.")
        known((args, *kwargs.values()), f"the argument of .{name}")
        return table_items.rearranged(table, operator.methodcaller(name, *args, **kwargs))

    return rearrange


_MOVES = "shift head tail take repeat drop reindex reset_index sort_index squeeze"
for _name in _MOVES.split():
    method(_name)(_rearranging(_name))


@method("diff")
def _diff(table: Labelled, periods: int = 1) -> Labelled:
    return operators.operate("sub", table, _rearranging("shift")(table, periods))
