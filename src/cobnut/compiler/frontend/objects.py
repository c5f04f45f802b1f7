"""Python's operators, attributes and subscripts, on any mixture of data and traced values."""

import ast
import functools
import inspect
import operator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend import arrays, calls, indexing, registry, text
from cobnut.compiler.frontend.arrays import NUMBERS, Array, Traced, as_array, describe, stand_in
from cobnut.compiler.frontend.control import Raised, readable
from cobnut.compiler.frontend.heap import NeedsStatic, heap
from cobnut.compiler.frontend.plain import is_concrete, natively
from cobnut.compiler.frontend.sequences import Indexed, Rows, as_rows, indexed, pick
from cobnut.compiler.frontend.source import is_installed
from cobnut.compiler.ir.emit import for_each, static
from cobnut.compiler.ir.nodes import BOOL, Value

# By the name in the `operator` module, which is also the special method's and the library's.
OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos",
    ast.Invert: "invert", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq",
    ast.NotEq: "ne",
}  # fmt: skip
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
    return (
        static(heap().convert(value, BOOL))
        if isinstance(value, Value)
        else value is True or natively(bool, value)
    )


def special_method(value: Any, name: str) -> Any:
    """The method of a class that the user wrote, bound to the value."""
    method = inspect.getattr_static(type(value), name, None)
    if isinstance(method, FunctionType) and not isinstance(value, (Traced, Value)):
        return None if is_installed(method.__code__.co_filename) else MethodType(method, value)
    return None


def operate(name: str, *operands: Any) -> Any:
    function = getattr(operator, f"__{name}__")
    if not any(type(operand) is Value or type(operand) is Array for operand in operands):
        if is_concrete(*operands):
            return natively(function, *operands)
        if (result := _operate_on_containers(name, *operands)) is not NotImplemented:
            return result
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
    if not isinstance(target, (Array, np.ndarray)):
        return operate(name, target, value)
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


def _may_change_now(array: Any, *inputs: Any) -> bool:
    if not (
        isinstance(array, np.ndarray)
        and heap().is_local(array)
        and array.flags.writeable
        and is_concrete(*inputs)
    ):
        return False
    arrays.storage_of(array).before_write()
    heap().changed_natively()
    return True


# Attributes


def get_attribute(owner: Any, name: str) -> Any:
    if type(owner) is int and not hasattr(owner, name):  # a NumPy integer that was folded
        owner = np.int64(owner)
    if isinstance(owner, (Value, Array)):
        entry = registry.named(f"numpy.ndarray.{name}")
        if entry is None:
            raise CompileError(
                f"`.{name}` of an array that depends on parameters is not supported.", calls.SEE_THE_LIST
            )
        method = calls.Method(entry, name, owner)
        return (
            calls.call(method)
            if inspect.isdatadescriptor(getattr(np.ndarray, name, None)) or name == "values"
            else method
        )
    if isinstance(owner, Rows):
        return calls.list_method(owner, name)
    if isinstance(owner, (ModuleType, np.ndarray, type, Traced)):
        return natively(getattr, owner, name)
    if name in heap().scratch.get(id(owner), ()):
        return readable(heap().scratch[id(owner)][name], f"`.{name}`")
    descriptor = inspect.getattr_static(owner, name, None)
    getter = descriptor.fget if isinstance(descriptor, property) else getattr(descriptor, "func", None)
    if isinstance(descriptor, (property, functools.cached_property)) and not is_concrete(owner):
        return calls.call(getter, owner)
    if id(owner) not in heap().births:
        heap().attributes_read.add((id(owner), name))
    return readable(natively(getattr, owner, name), f"`.{name}`")


def set_attribute(owner: Any, name: str, value: Any) -> None:
    builder, descriptor = heap(), inspect.getattr_static(type(owner), name, None)
    if isinstance(descriptor, property):
        calls.call(descriptor.fset, owner, value)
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
        reason = (
            f"`.{name}` is read before it is written, so it carries state from one evaluation to the next."
        )
        raise CompileError(reason, "A log density may depend on its arguments alone. Use a local variable.")
    else:  # scratch space, which the caller's object never sees
        scratch = builder.scratch.setdefault(id(owner), {})
        builder.births[id(scratch)] = scratch, builder.root
        if hasattr(owner, name):
            scratch.setdefault(name, getattr(owner, name))
        builder.assign(scratch, name, value)


# Subscripts


def get_item(owner: Any, key: Any) -> Any:
    if isinstance(owner, (Array, Value, int)):
        return indexing.get_item(as_array(owner), key)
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
    if isinstance(owner, (dict, str)) or not (
        isinstance(owner, (np.ndarray, list, tuple)) or _is_positional(owner)
    ):
        raise NeedsStatic(
            f"A {type(owner).__name__} needs a key that is known before the run.",
            "Index a NumPy array instead.",
        )
    return indexing.get_item(as_array(owner), key)


def _is_positional(column: Any) -> bool:
    """Whether a data frame's column is labelled 0, 1, 2, ..., if it is labelled at all."""
    values = np.asarray(column)
    return values.ndim == 1 and np.array_equal(
        getattr(column, "index", np.arange(len(values))), np.arange(len(values))
    )


def set_item(owner: Any, key: Any, value: Any) -> None:
    builder = heap()
    if _may_change_now(owner, key, value):
        natively(operator.setitem, owner, key, value)
    elif isinstance(owner, (Array, np.ndarray)):
        indexing.set_item(arrays.writable(owner), key, stand_in(value))
    elif isinstance(owner, Rows) or (isinstance(owner, list) and isinstance(key, Value)):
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
