"""Python's operators, attributes and subscripts, on any mixture of data and traced values."""

import ast
import functools
import inspect
import operator
from collections.abc import Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend import (
    arrays,
    calls,
    choices,
    effects,
    indexing,
    labelled,
    registry,
    table_items,
    text,
)
from cobnut.compiler.frontend.arrays import NUMBERS, Array, Traced, as_array, describe, stand_in
from cobnut.compiler.frontend.control import Raised, readable
from cobnut.compiler.frontend.heap import NeedsStatic, heap
from cobnut.compiler.frontend.labelled import Labelled, as_labelled, is_labelled
from cobnut.compiler.frontend.plain import is_concrete, natively
from cobnut.compiler.frontend.sequences import Choice, Indexed, Rows, as_rows, indexed, pick
from cobnut.compiler.frontend.source import is_installed, is_own
from cobnut.compiler.ir.emit import for_each, static
from cobnut.compiler.ir.nodes import BOOL, KINDS, Value
from cobnut.compiler.ir.primitives import PRIMITIVES
from cobnut.compiler.ir.rules import as_value
from cobnut.compiler.number_lists import NumberList
from cobnut.compiler.table_kinds import PANDAS, is_frame, library_of

# By the name in the `operator` module, which is also the special method's and the library's.
OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos",
    ast.Invert: "invert", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq",
    ast.NotEq: "ne",
}  # fmt: skip
_AS_FOR_ARRAYS = ("shape", "size", "ndim", "dtype", "item", "tolist")  # of columns and frames
_SEQUENCES = (list, tuple, Rows, Indexed)


def truth(value: Any) -> Any:
    """A bool, or a boolean Value."""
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
    return (
        static(heap().convert(value, BOOL))
        if isinstance(value, Value)
        else value is True or natively(bool, value)
    )


def special_method(value: Any, name: str) -> Any:
    """The method of a class that the user wrote, bound to the value."""
    method = inspect.getattr_static(type(value), name, None)
    if isinstance(method, FunctionType) and not isinstance(value, (Traced, Value, NumberList)):
        return (
            None
            if library_of(value) or is_installed(method.__code__.co_filename)
            else MethodType(method, value)
        )
    return None


def operate(name: str, *operands: Any) -> Any:
    function = getattr(operator, f"__{name}__")
    if not any(type(operand) is Value or type(operand) is Array for operand in operands):
        if is_concrete(*operands) and _may_operate_now(name, operands):
            return natively(function, *operands)
        if choices.can_tabulate(*operands):
            return choices.tabulate(functools.partial(natively, function), *operands)
        if any(isinstance(operand, Choice) and isinstance(operand.options[0], str) for operand in operands):
            raise NeedsStatic("This operation needs text that is known before the run.")
        if (result := _operate_on_containers(name, *operands)) is not NotImplemented:
            return result
    if any(map(is_labelled, operands)):
        combine = labelled.product if name == "matmul" else labelled.elementwise
        return combine(functools.partial(operate, name), *operands)
    if any(isinstance(operand, Array) and operand.stands_for_list for operand in operands):
        _refuse_operation_on_lists(name, *operands)
    if name == "add":
        _refuse_sum_of_booleans(*operands)
    if isinstance(operands[0], str) and name == "mod":
        return text.with_percent(*operands)
    if any(operand is None or isinstance(operand, str) for operand in operands) and name in ("eq", "ne"):
        return name == "ne"
    for position, prefix in enumerate(("", "r")[: len(operands)]):
        if not isinstance(operands[position], (Value, Array, *NUMBERS)):
            if method := special_method(operands[position], f"__{prefix}{name}__"):
                return calls.call(method, *operands[:position], *operands[position + 1 :])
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


def _may_operate_now(name: str, operands: Sequence[Any]) -> bool:
    methods = (special_method(operand, f"__{side}{name}__") for operand in operands for side in ("", "r"))
    return not heap().is_conditional or all(effects.may_run(m, operands) for m in methods if m)


def _refuse_operation_on_lists(name: str, *operands: Any) -> None:
    """Where Python would join, repeat or compare whole lists. In an unrolled loop they are lists again."""
    lists = [isinstance(o, _SEQUENCES) or getattr(o, "stands_for_list", False) for o in operands]
    integers = [isinstance(o, NUMBERS) and as_value(o).type != "float" for o in operands]
    numbers = [isinstance(o, NUMBERS) for o in operands]
    if (
        (all(lists) and name in ("add", "lt", "le", "gt", "ge", "eq", "ne"))
        or (any(integers) and name == "mul")
        or (any(numbers) and name in ("eq", "ne"))
    ):
        raise NeedsStatic(
            "A list that is chosen at run time cannot be joined, repeated or compared.",
            "For arithmetic on its items, convert it with `np.array`. To join lists, use `np.concatenate`.",
        )


def _refuse_sum_of_booleans(*operands: Any) -> None:
    """True + True is 2 in Python and True in NumPy, and a traced boolean does not say whose it is."""
    are_boolean = all(isinstance(o, NUMBERS) and as_value(o).type == BOOL for o in operands)
    if are_boolean and not all(isinstance(o, bool) or _compares_counters(o) for o in operands):
        raise CompileError(
            "The sum of two booleans is a count if they are Python's, but `or` if either is NumPy's.",
            "Write `int(a) + int(b)` to count them, or `a | b`.",
        )


def _compares_counters(value: Any) -> bool:
    """Whether it comes from loop indices and constants alone, and so is one of Python's booleans."""
    if not isinstance(value, Value):
        return False
    if value.op is None:
        return value.block is None or value in value.block.trips
    return value.op.name in PRIMITIVES and all(map(_compares_counters, value.op.operands))


def _is_count(value: Any) -> bool:
    return isinstance(value, Value) and value.type == "int"


def _operate_on_containers(name: str, *operands: Any) -> Any:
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
        return natively(getattr(operator, f"__{name}__"), *plain)
    return NotImplemented


def update(name: str, target: Any, value: Any) -> Any:
    """`target <name>= value`, which changes arrays and lists in place."""
    if isinstance(target, (list, Rows)) and name == "add":
        calls.call(get_attribute(target, "extend"), value)
        return target
    if is_labelled(target):
        return _update_table(name, target, value)
    if not isinstance(target, (Array, np.ndarray)):
        return operate(name, target, value)
    if is_labelled(value):  # pandas takes over, and labels the result
        updated = update(name, target, labelled.without_labels(value))
        return as_labelled(value).holding(updated) if updated.shape == as_array(value).shape else updated
    if _may_change_now(target, value):
        return natively(getattr(operator, f"i{name}"), target, value)
    array, operand = arrays.writable(target), as_array(value)
    if name in ("add", "sub") and array.type == "float":
        operand = arrays.copy(operand) if operand.storage is array.storage else operand
        terms, sign = arrays.broadcast_to(operand, array.shape), 1.0 if name == "add" else -1.0
        for_each(array.shape, lambda index: array.add(index, sign * terms.at(index)))
        return array
    result = as_array(operate(name, array, operand))
    if not np.can_cast(result.dtype, array.dtype, "same_kind"):
        problem = (
            f"cannot store the {result.dtype} result of an in-place operation in an array of {array.dtype}"
        )
        raise Raised(TypeError(problem), heap().location)
    arrays.assign(array, result)
    return array


def _update_table(name: str, target: Any, value: Any) -> Any:
    """Only pandas changes the object itself, so that its other names see the change."""
    if isinstance(target, Choice) or (library_of(target) or target.library) != PANDAS:
        return operate(name, target, value)
    if library_of(target):
        heap().require_writable(target)
        if heap().is_local(target) and is_concrete(target, value):
            heap().changed_natively()
            return natively(getattr(operator, f"i{name}"), target, value)
    result, table = operate(name, as_labelled(target), value), as_labelled(target)
    is_fixed = table.is_read_only or any(twin.is_data for twin in table.storage.twins)
    if is_fixed or result.type != table.type:
        return result
    table = table_items.writable(target)
    arrays.assign(table.values, result)
    return table.holding(table.values) if table.is_table is True else result


def _may_change_now(array: Any, *inputs: Any) -> bool:
    if not (
        isinstance(array, np.ndarray)
        and heap().is_local(array)
        and array.flags.writeable
        and is_concrete(array, *inputs)
    ):
        return False
    arrays.storage_of(array).before_write()
    heap().changed_natively()
    return True


# Attributes


def get_attribute(owner: Any, name: str) -> Any:
    if type(owner) is int and not hasattr(owner, name):  # a NumPy integer that was folded
        owner = np.int64(owner)
    if isinstance(owner, Labelled):
        return _attribute_of_table(owner, name)
    if isinstance(owner, (Value, Array)):
        entry = registry.named(f"numpy.ndarray.{name}")
        if entry is None:
            raise CompileError(
                f"`.{name}` of an array that depends on parameters is not supported.", calls.SEE_THE_LIST
            )
        method = calls.Method(entry, name, owner)
        return calls.call(method) if inspect.isdatadescriptor(getattr(np.ndarray, name, None)) else method
    if isinstance(owner, Choice):
        return _attribute_of_choice(owner, name)
    if isinstance(owner, Rows):
        return calls.list_method(owner, name)
    if isinstance(owner, (ModuleType, np.ndarray, type, Traced)):
        return natively(getattr, owner, name)
    if name in heap().scratch.get(id(owner), ()):
        return readable(heap().scratch[id(owner)][name], f"`.{name}`")
    if id(owner) in heap().scratch and is_frame(owner) and name not in owner.columns:
        raise NeedsStatic(
            f"`.{name}` is not supported on a frame with a column that depends on parameters.",
            "Keep that column in a variable of its own.",
        )
    descriptor = inspect.getattr_static(owner, name, None)
    getter = descriptor.fget if isinstance(descriptor, property) else getattr(descriptor, "func", None)
    if isinstance(descriptor, (property, functools.cached_property)) and not (
        is_concrete(owner) and _may_get_now(getter, owner)
    ):
        return calls.call(getter, owner)
    if (id(owner), name) in heap().counters:
        raise _carries_state(name)
    if id(owner) not in heap().births:
        heap().attributes_read.add((id(owner), name))
    if calls.stands_in(owner) and not hasattr(owner, name):
        raise CompileError(
            f"`.{name}` is not supported on an object that is made from parameters.",
            "Move this part into a function of its own, and wrap that in `cn.external`.",
        )
    return readable(natively(getattr, owner, name), f"`.{name}`")


def _attribute_of_table(table: Labelled, name: str) -> Any:
    keys = table.axes[-1]
    if not hasattr(table.kind, name) and hasattr(keys, "equals") and name in keys:
        return get_item(table, name)
    if name in _AS_FOR_ARRAYS or (table.is_table is not True and not hasattr(table.kind, name)):
        return get_attribute(table.values, name)
    declared = natively(inspect.getattr_static, table.kind, name)
    if name in table_items.INDEXERS:
        return table_items.Indexer(table, name)
    if name in ("index", "columns") and not isinstance(
        labels := table.axes[name != "index"], labelled.Selected
    ):
        return labels
    if (entry := registry.named(registry.TABLE + name)) is None:
        raise CompileError(
            f"`.{name}` of a column or a frame that depends on parameters is not supported.",
            f"Take its numbers with `.to_numpy()`. {calls.SEE_THE_LIST}",
        )
    method = calls.Method(entry, name, table)
    return calls.call(method) if isinstance(declared, property) else method


def _may_get_now(getter: Any, owner: Any) -> bool:
    """A library's properties only read."""
    is_users = isinstance(getter, FunctionType) and not is_installed(getter.__code__.co_filename)
    return not is_users or effects.may_run(getter, [owner])


def _attribute_of_choice(choice: Choice, name: str) -> Any:
    """A method that the user wrote is traced once for all the options."""
    method = inspect.getattr_static(choice.options[0], name, None)
    if isinstance(method, FunctionType) and hasattr(type(choice.options[0]), name):
        filename = method.__code__.co_filename
        if not is_installed(filename) and not is_own(filename):
            return MethodType(method, choice)
    return choices.tabulate(get_attribute, choice, name)


def ignore_counter(owner: Any, name: str) -> bool:
    """For `owner.name += 1` on an object from outside: skip it, and refuse any later use of the count."""
    builder = heap()
    if id(owner) in builder.births or isinstance(owner, (Value, Traced)):
        return False
    if name not in builder.scratch.get(id(owner), ()) and (id(owner), name) not in builder.attributes_read:
        builder.counters.add((id(owner), name))
        return isinstance(getattr(owner, name, None), int)
    return False


def _carries_state(name: str) -> CompileError:
    return CompileError(
        f"`.{name}` is read as well as changed, so it carries state from one evaluation to the next.",
        "A log density may depend on its arguments alone. Use a local variable.",
    )


def _refuse_write_to_choice(owner: Any) -> None:
    if isinstance(owner, Choice):
        raise NeedsStatic("Which object this changes is known only at run time.", "Use a local variable.")


def set_attribute(owner: Any, name: str, value: Any) -> None:
    _refuse_write_to_choice(owner)
    builder, descriptor = heap(), inspect.getattr_static(type(owner), name, None)
    if isinstance(descriptor, property):
        calls.call(descriptor.fset, owner, value)
    elif is_frame(owner) and name in (*owner.columns, *builder.scratch.get(id(owner), ())):
        set_item(owner, name, value)
    elif isinstance(owner, (Value, Traced, np.ndarray, ModuleType, type)):
        raise CompileError(f"`.{name}` of {describe(owner)} cannot be set in compiled code.")
    elif id(owner) in builder.births:
        builder.require_writable(owner)
        if builder.is_local(owner):
            natively(object.__setattr__, owner, name, value)
        else:
            builder.births[id(vars(owner))] = vars(owner), builder.births[id(owner)][1]
            builder.assign(vars(owner), name, value)
    elif (id(owner), name) in builder.attributes_read and name not in builder.scratch.get(id(owner), ()):
        raise _carries_state(name)
    else:
        _write_scratch(owner, name, value)


def _write_scratch(owner: Any, name: str, value: Any) -> None:
    """Keep an attribute or a column beside its object, which never sees it."""
    builder = heap()
    scratch = builder.scratch.setdefault(id(owner), {})
    builder.births[id(scratch)] = scratch, builder.birthplace(owner) or builder.root
    if is_frame(owner) and name in owner.columns:
        scratch.setdefault(name, owner[name])
    elif hasattr(owner, name):
        scratch.setdefault(name, getattr(owner, name))
    builder.assign(scratch, name, value)


# Subscripts


def get_item(owner: Any, key: Any) -> Any:
    if (reached := table_items.subscripted(owner)) and _needs_traced_table(reached[0], key):
        return table_items.get_item(*reached, key)
    if isinstance(owner, Choice) or isinstance(key, Choice):
        if choices.can_tabulate(owner, key) or isinstance(owner, dict):
            return choices.tabulate(get_item, owner, key)
        if isinstance(owner, Choice) and not _are_positional(owner.options):
            raise _needs_known_key(owner.options[0])
        owner = as_array(owner) if isinstance(owner, Choice) else owner
    if isinstance(owner, (Array, Value, int)):
        return _item_of_array(owner, key)
    if isinstance(owner, Rows):
        return owner.get(key)
    if isinstance(owner, Indexed):
        return owner.item(indexing.position(key, owner.length))
    method = (
        special_method(owner, "__getitem__")
        if not isinstance(owner, (dict, tuple, list, np.ndarray))
        else None
    )
    if method:
        return calls.call(method, key)
    if id(owner) in heap().scratch and is_frame(owner):
        if not isinstance(key, str):
            raise _needs_known_key(owner)
        if key in heap().scratch[id(owner)]:
            return get_attribute(owner, key)
    if is_concrete(key):
        return readable(natively(operator.getitem, owner, key), "this item")
    if isinstance(owner, (list, tuple, range)) and isinstance(key, Value):
        return (
            pick(owner, heap().convert(indexing.position(key, len(owner)), "int"))
            if owner
            else natively(owner.__getitem__, 0)
        )
    if entry := registry.find_method(owner, "__getitem__"):
        return calls.use(entry, "[]", (owner, key), {})
    if _is_indexed_like_array(owner):
        return _item_of_array(owner, key)
    if keys := choices.among_values(key):
        return choices.tabulate(get_item, owner, keys)
    raise _needs_known_key(owner)


def _needs_traced_table(table: Any, key: Any) -> bool:
    """Otherwise its library picks the item now: once, or for each value that the key may have."""
    if isinstance(table, Labelled):
        return True
    if isinstance(table, Choice):
        return not choices.can_tabulate(table, key)
    if is_concrete(key) or isinstance(key, Choice) or id(table) in heap().scratch:
        return False
    holds_numbers = labelled.without_labels(table).dtype.kind in KINDS
    return holds_numbers and (not is_frame(table) or isinstance(key, (Array, slice)))


def _item_of_array(owner: Any, key: Any) -> Any:
    item = indexing.get_item(as_array(owner), key)
    is_list = isinstance(owner, (list, tuple)) or getattr(owner, "stands_for_list", False)
    return arrays.as_list(item) if is_list and isinstance(key, (slice, *NUMBERS)) else item


def _needs_known_key(owner: Any) -> NeedsStatic:
    return NeedsStatic(
        f"A {type(owner).__name__} needs a key that is known before the run.",
        "Take a NumPy array of numbers out of it first, and index that.",
    )


def _is_indexed_like_array(owner: Any) -> bool:
    if isinstance(owner, np.ndarray):
        return owner.dtype.kind in KINDS
    if library_of(owner) or not hasattr(owner, "__array__"):
        return isinstance(owner, (list, tuple))
    return isinstance(owner, list) or (np.ndim(owner) == 1 and np.asarray(owner).dtype.kind in KINDS)


def _are_positional(columns: Any) -> bool:
    return all(map(_is_indexed_like_array, columns))


def _must_promote(items: list[Any], key: Any) -> bool:
    is_promoted_later = heap().location in heap().lessons.promoting_writes and not heap().is_local(items)
    return isinstance(key, Value) or is_promoted_later


def set_item(owner: Any, key: Any, value: Any) -> None:
    builder = heap()
    owner = stand_in(owner)  # working out the key may have promoted it
    _refuse_write_to_choice(owner)
    if _may_change_now(owner, key, value):
        natively(operator.setitem, owner, key, value)
    elif reached := table_items.subscripted(owner):
        _set_in_table(owner, *reached, key, value)
    elif isinstance(owner, (Array, np.ndarray)):
        indexing.set_item(arrays.writable(owner), key, stand_in(value))
    elif isinstance(owner, Rows) or (isinstance(owner, list) and _must_promote(owner, key)):
        rows = as_rows(owner, value)
        rows.put(indexing.position(key, rows.length), value)
    elif method := special_method(owner, "__setitem__"):
        calls.call(method, key, value)
    else:
        builder.require_writable(owner)
        if (
            not is_concrete(key)
            or not isinstance(owner, (list, dict))
            or (isinstance(key, slice) and not builder.is_local(owner))
        ):
            raise NeedsStatic(
                f"This write to {describe(owner)} is not supported.", "Write to a NumPy array instead."
            )
        if isinstance(key, slice):
            owner[key] = indexed(value).items()
        else:
            builder.assign(
                owner, indexing.position(key, len(owner)) if isinstance(owner, list) else key, value
            )


def _set_in_table(owner: Any, table: Any, how: str, key: Any, value: Any) -> None:
    builder = heap()
    if library_of(table):
        builder.require_writable(table)
    if builder.is_local(table) and is_concrete(table, key, value):
        builder.changed_natively()
        natively(operator.setitem, owner, key, value)
    elif is_frame(table) and not how and isinstance(key, str) and not hasattr(type(table), key):
        _write_scratch(table, key, table_items.new_column(table, value))
    else:
        table_items.set_item(table, how, key, value)
