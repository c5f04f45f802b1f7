"""Python's operators, on any mixture of data and traced values."""

import ast
import functools
import inspect
import operator
from collections.abc import Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend import registry
from cobnut.compiler.frontend.calling import calls, effects
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import NeedsStatic, Raised
from cobnut.compiler.frontend.state.source import is_installed
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import (
    arrays,
    broadcasting,
    choices,
    complexes,
    labelled,
    table_items,
    text,
)
from cobnut.compiler.frontend.values.arrays import NUMBERS, Array, Traced, as_array
from cobnut.compiler.frontend.values.labelled import as_labelled, is_labelled
from cobnut.compiler.frontend.values.number_lists import NumberList
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now
from cobnut.compiler.frontend.values.sequences import Choice, Indexed, Rows, indexed
from cobnut.compiler.ir.emit import for_each, static
from cobnut.compiler.ir.nodes import BOOL, Value, as_value
from cobnut.compiler.ir.primitives import Apply
from cobnut.data.table_kinds import PANDAS, library_of

# By the name in the `operator` module, which is also the special method's and the library's.
OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos",
    ast.Invert: "invert", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq",
    ast.NotEq: "ne",
}  # fmt: skip
_SEQUENCES = (list, tuple, Rows, Indexed)


def truth(value: object) -> Any:
    """A bool, or a boolean Value."""
    value = as_array(value.unwrapped()) if isinstance(value, arrays.Wrapper) else value
    if isinstance(value, arrays.Complex):
        value = operate("ne", value, 0)
    if isinstance(value, Array):
        if value.size != 1:
            raise ValueError(
                "The truth value of an array with more than one element is ambiguous. Use .any() or .all()."
            )
        value = value.at([0] * value.ndim)
    if isinstance(value, Rows):
        value = value.length
    elif isinstance(value, Choice):
        value = choices.tabulate(truth, value)
    elif isinstance(value, calls.StandIn) and (length := special_method(value, "__len__")):
        value = calls.call(length)
    return (
        static(tracer().convert(value, BOOL))
        if isinstance(value, Value)
        else value is True or run_now(bool, value)
    )


def special_method(value: object, name: str) -> Any:
    """The method of a class that the user wrote, bound to the value."""
    method = inspect.getattr_static(type(value), name, None)
    if isinstance(method, FunctionType) and not isinstance(value, (Traced, Value, NumberList)):
        return (
            None
            if library_of(value)
            or (is_installed(method.__code__.co_filename) and id(value) not in objects().scratch)
            else MethodType(method, value)
        )
    return None


def operate(name: str, *operands: Any) -> Any:
    function = getattr(operator, f"__{name}__")
    if not any(type(operand) is Value or type(operand) is Array for operand in operands):
        if is_concrete(*operands) and _may_operate_now(name, operands):
            return run_now(function, *operands)
        if choices.can_tabulate(*operands):
            return choices.tabulate(functools.partial(run_now, function), *operands)
        if any(isinstance(operand, Choice) and isinstance(operand.options[0], str) for operand in operands):
            raise NeedsStatic("This operation needs text that is known before the run.")
        if (result := _operate_on_containers(name, *operands)) is not NotImplemented:
            return result
    if any(map(is_labelled, operands)) and not complexes.is_complex(operands):
        return labelled.operated(name, functools.partial(operate, name), *operands)
    if any(isinstance(operand, Array) and operand.stands_for_list for operand in operands):
        _refuse_operation_on_lists(name, *operands)
    if name == "add":
        _refuse_sum_of_booleans(*operands)
    if isinstance(operands[0], str) and name == "mod":
        return text.with_percent(*operands)
    if any(isinstance(operand, text.Text) for operand in operands):
        raise NeedsStatic("Text that depends on parameters can only be joined and shown.")
    if any(operand is None or isinstance(operand, str) for operand in operands) and name in ("eq", "ne"):
        return name == "ne"
    for position, prefix in enumerate(("", "r")[: len(operands)]):
        if not isinstance(operands[position], (Value, Array, *NUMBERS)):
            if method := special_method(operands[position], f"__{prefix}{name}__"):
                return calls.call(method, *operands[:position], *operands[position + 1 :])
            if (
                hasattr(operands[position], "tocsr")
                and not isinstance(operands[-1], calls.StandIn)
                and (entry := registry.search_method(operands[position], f"__{prefix}{name}__"))
            ):
                return calls.use(entry, name, operands[:: -1 if position else 1], {})
            if (
                isinstance(operands[position], _SEQUENCES)
                and name == "mul"
                and _is_count(operands[1 - position])
            ):
                raise NeedsStatic(
                    "A list cannot be repeated a number of times known only at run time.", "Use `np.full`."
                )
    entry = registry.named(f"operator.{name}")
    assert entry is not None
    return calls.use(entry, name, operands, {})


def _may_operate_now(name: str, operands: Sequence[object]) -> bool:
    methods = (special_method(operand, f"__{side}{name}__") for operand in operands for side in ("", "r"))
    return not tracer().is_conditional or all(effects.may_run(m, operands) for m in methods if m)


def _refuse_operation_on_lists(name: str, *operands: object) -> None:
    """Where Python would join, repeat or compare whole lists. In an unrolled loop they are lists again."""
    lists = [isinstance(o, _SEQUENCES) or getattr(o, "stands_for_list", False) for o in operands]
    integers = [isinstance(o, NUMBERS) and as_value(o).type != "float" for o in operands]
    numbers = [isinstance(o, NUMBERS) for o in operands]
    if (
        (all(lists) and name in ("add", *labelled.COMPARISONS))
        or (any(integers) and name == "mul")
        or (any(numbers) and name in ("eq", "ne"))
    ):
        raise NeedsStatic(
            "A list that is chosen at run time cannot be joined, repeated or compared.",
            "For arithmetic on its items, convert it with `np.array`. To join lists, use `np.concatenate`.",
        )


def _refuse_sum_of_booleans(*operands: object) -> None:
    """True + True is 2 in Python and True in NumPy, and a traced boolean does not say whose it is."""
    are_boolean = all(isinstance(o, NUMBERS) and as_value(o).type == BOOL for o in operands)
    if are_boolean and not all(isinstance(o, bool) or _compares_counters(o) for o in operands):
        raise CompileError(
            "The sum of two booleans is a count if they are Python's, but `or` if either is NumPy's.",
            "Write `int(a) + int(b)` to count them, or `a | b`.",
        )


def _compares_counters(value: object) -> bool:
    """Whether it comes from loop indices and constants alone, and so is one of Python's booleans."""
    if not isinstance(value, Value):
        return False
    if value.op is None:
        return value.block is None or value in value.block.trips
    return isinstance(value.op, Apply) and all(map(_compares_counters, value.op.operands))


def _is_count(value: object) -> bool:
    return isinstance(value, Value) and value.type == "int"


def _operate_on_containers(name: str, *operands: object) -> Any:
    if name == "add" and any(isinstance(operand, text.Text) for operand in operands):
        return text.joined(operands)
    if all(isinstance(operand, (*_SEQUENCES, int, dict)) for operand in operands):
        if name in ("eq", "ne"):
            left, right = (indexed(operand).items() for operand in operands)
            equal = len(left) == len(right) and calls.call(
                all, [*map(functools.partial(operate, "eq"), left, right)]
            )
            return operate("eq", equal, name == "eq")
        if name not in ("add", "mul", "or") and any(isinstance(o, NumberList) for o in operands):
            return NotImplemented
        if name not in ("add", "mul", "or"):
            raise NeedsStatic(
                "This operation on a list or tuple is not supported.", "Convert it with `np.array`."
            )
        plain = [indexed(operand).items() if isinstance(operand, Traced) else operand for operand in operands]
        return run_now(getattr(operator, f"__{name}__"), *plain)
    return NotImplemented


def update(name: str, target: object, value: object) -> Any:
    """`target <name>= value`, which changes arrays and lists in place."""
    if isinstance(target, (list, Rows)) and name == "add":
        calls.call(target.extend if isinstance(target, list) else calls.list_method(target, "extend"), value)
        return target
    if is_labelled(target):
        return _update_table(name, target, value)
    if complexes.is_complex_array(target) and not may_change_now(target, value):
        complexes.write(target, operate(name, target, value), broadcasting.assign)
        return arrays.stand_in(target)
    if isinstance(target, calls.ArraySubclass):
        broadcasting.assign(
            arrays.writable(target.unwrapped()), as_array(arrays.unwrapped(operate(name, target, value)))
        )
        return target
    if not isinstance(target, (Array, np.ndarray)):
        return operate(name, target, value)
    if is_labelled(value):  # pandas takes over, and labels the result
        updated = update(name, target, labelled.without_labels(value))
        return as_labelled(value).holding(updated) if updated.shape == as_array(value).shape else updated
    if may_change_now(target, value):
        return run_now(getattr(operator, f"i{name}"), target, value)
    array, operand = arrays.writable(target), as_array(arrays.unwrapped(value))
    if name == "mul" and _is_cleared(array, value):
        broadcasting.assign(array, 0)
        return array
    if name in ("add", "sub") and array.type == "float":
        operand = arrays.copy(operand) if operand.storage is array.storage else operand
        terms, sign = broadcasting.broadcast_to(operand, array.shape), 1.0 if name == "add" else -1.0
        for_each(array.shape, lambda index: array.add(index, sign * terms.at(index)))
        return array
    result = as_array(operate(name, array, operand))
    if not np.can_cast(result.dtype, array.dtype, "same_kind"):
        problem = (
            f"cannot store the {result.dtype} result of an in-place operation in an array of {array.dtype}"
        )
        raise Raised(TypeError(problem), tracer().location)
    broadcasting.assign(array, result)
    return array


def _is_cleared(array: Array, factor: object) -> bool:
    """`scratch *= 0` does not depend on what an earlier call left, as long as that was finite."""
    ledger, is_zero = array.storage.ledger, isinstance(factor, (int, float)) and factor == 0
    return bool(ledger and is_zero and array.type == "float" and np.isfinite(ledger.loan.root).all())


def _update_table(name: str, target: Any, value: Any) -> Any:
    """Only pandas changes the object itself, so that its other names see the change."""
    if isinstance(target, Choice) or (library_of(target) or target.library) != PANDAS:
        return operate(name, target, value)
    if id(target) in objects().scratch:
        raise CompileError(
            "A frame with a column that depends on parameters cannot be changed in place.",
            "Write `x = x + y`.",
        )
    if library_of(target):
        objects().require_writable(target)
        if objects().is_local(target) and is_concrete(target, value):
            objects().note_changed_data()
            return run_now(getattr(operator, f"i{name}"), target, value)
    result, table = operate(name, as_labelled(target), value), as_labelled(target)
    is_fixed = table.is_read_only or any(twin.is_data for twin in table.storage.twins)
    if is_fixed or result.type != table.type:
        return result
    table = table_items.writable(target)
    broadcasting.assign(table.values, result)
    return table.holding(table.values) if table.is_table is True else result


def may_change_now(array: object, *inputs: object) -> bool:
    if not (
        isinstance(array, np.ndarray)
        and objects().is_local(array)
        and array.flags.writeable
        and is_concrete(array, *inputs)
    ):
        return False
    arrays.storage_of(array).before_write()
    objects().note_changed_data()
    return True
