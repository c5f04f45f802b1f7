"""Reading and writing `owner.name`, on any mixture of data and traced values."""

import functools
import inspect
import sys
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from cobnut.compiler.errors import LEAVE_TO_PYTHON, CompileError
from cobnut.compiler.frontend import registry
from cobnut.compiler.frontend.calling import calls, effects, table_moves
from cobnut.compiler.frontend.calling.subscripts import (
    get_item,
    has_added_columns,
    refuse_write_to_choice,
    set_item,
    write_scratch,
)
from cobnut.compiler.frontend.calling.user_code import reaches_scratch
from cobnut.compiler.frontend.control import readable
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.signals import NeedsStatic
from cobnut.compiler.frontend.state.source import is_installed, is_own
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import borrowing, choices, labelled, table_items
from cobnut.compiler.frontend.values.arrays import Array, Complex, Traced, describe, stand_in
from cobnut.compiler.frontend.values.complexes import is_complex_array
from cobnut.compiler.frontend.values.labelled import Labelled
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now
from cobnut.compiler.frontend.values.sequences import Choice, Rows, column_names
from cobnut.compiler.frontend.values.text import Caught, Text
from cobnut.compiler.ir.nodes import Value
from cobnut.data.table_kinds import PANDAS, is_frame

_WITH_ADDED_COLUMNS = ("index", "copy", "assign", "groupby")
_MOVE = registry.Overload(table_moves.moved)
_AS_FOR_ARRAYS = ("shape", "size", "ndim", "dtype", "item", "tolist")  # of columns and frames


def get_attribute(owner: Any, name: str) -> Any:
    if type(owner) is int and not hasattr(owner, name):  # a NumPy integer that was folded
        owner = np.int64(owner)
    if isinstance(owner, Labelled):
        return _attribute_of_table(owner, name)
    if isinstance(owner, Complex) and name in ("real", "imag"):
        return getattr(owner, name)
    if isinstance(owner, (Value, Array, Complex)) or _is_inherited(owner, name):
        entry = registry.named(f"numpy.ndarray.{name}")
        if entry is None:
            raise CompileError(
                f"`.{name}` of an array that depends on parameters is not supported.", calls.SEE_THE_LIST
            )
        method = calls.Method(entry, name, owner)
        return calls.call(method) if inspect.isdatadescriptor(getattr(np.ndarray, name, None)) else method
    if isinstance(owner, Choice):
        return _attribute_of_choice(owner, name)
    if isinstance(owner, (Caught, Text)):
        raise CompileError(
            f"`.{name}` of an exception or a text that depends on parameters exists only in plain Python.",
            "To tell errors apart, give each class an `except` of its own."
            if isinstance(owner, Caught)
            else "Pass the numbers themselves.",
        )
    if isinstance(owner, Rows):
        return calls.list_method(owner, name)
    if isinstance(owner, (ModuleType, np.ndarray, type, Traced)):
        return run_now(getattr, owner, name)
    if name in objects().scratch.get(id(owner), ()):
        return readable(objects().scratch[id(owner)][name], f"`.{name}`")
    if has_added_columns(owner):
        return _attribute_of_frame(owner, name)
    descriptor = inspect.getattr_static(owner, name, None)
    getter = descriptor.fget if isinstance(descriptor, property) else getattr(descriptor, "func", None)
    if isinstance(descriptor, (property, functools.cached_property)) and not (
        is_concrete(owner) and not reaches_scratch(owner) and _may_get_now(getter, owner)
    ):
        return calls.call(getter, owner)
    if (id(owner), name) in objects().counters:
        raise borrowing.carries_state(name)
    if id(owner) not in objects().births:
        objects().attributes_read.add((id(owner), name))
    if isinstance(owner, calls.StandIn) and not hasattr(owner, name):
        raise CompileError(
            f"`.{name}` is not supported on an object that is made from parameters.",
            f"Write it out. {LEAVE_TO_PYTHON}",
        )
    return readable(run_now(getattr, owner, name), f"`.{name}`")


def _is_inherited(owner: object, name: str) -> bool:
    return (
        isinstance(owner, calls.ArraySubclass)
        and not hasattr(type(owner), name)
        and hasattr(np.ndarray, name)
    )


def _attribute_of_frame(frame: Any, name: str) -> Any:
    """Of one with added columns."""
    if name in table_items.INDEXERS:
        return table_items.Indexer(frame, name)
    if name in ("columns", "shape"):
        names = column_names(frame)
        return (len(frame), len(names)) if name == "shape" else sys.modules[PANDAS].Index(names)
    if name in _WITH_ADDED_COLUMNS or (name in frame.columns and not hasattr(type(frame), name)):
        return run_now(getattr, frame, name)
    if name in table_moves.METHODS:
        return functools.partial(calls.Method(_MOVE, name, getattr(type(frame), name)), frame)
    if name in _AS_FOR_ARRAYS or registry.named(registry.TABLE + name):
        return _attribute_of_table(labelled.as_labelled(frame), name)
    raise _not_with_added_columns(name)


def _not_with_added_columns(name: str) -> NeedsStatic:
    return NeedsStatic(
        f"`.{name}` is not supported on a frame with a column that depends on parameters.",
        "Keep that column in a variable of its own.",
    )


def _attribute_of_table(table: Labelled, name: str) -> Any:
    keys = table.axes[-1]
    if not hasattr(table.kind, name) and hasattr(keys, "equals") and name in keys:
        return get_item(table, name)
    if name in _AS_FOR_ARRAYS or (table.is_table is not True and not hasattr(table.kind, name)):
        return get_attribute(table.values, name)
    declared = run_now(inspect.getattr_static, table.kind, name)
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
    if id(owner) in objects().births or isinstance(owner, (Value, Traced)):
        return False
    if (
        name not in objects().scratch.get(id(owner), ())
        and (id(owner), name) not in objects().attributes_read
    ):
        objects().counters.add((id(owner), name))
        return isinstance(getattr(owner, name, None), int)
    return False


def set_attribute(owner: Any, name: str, value: Any) -> None:
    refuse_write_to_choice(owner)
    builder, descriptor = tracer(), inspect.getattr_static(type(owner), name, None)
    if isinstance(descriptor, property):
        calls.call(descriptor.fset, owner, value)
    elif name in ("real", "imag") and is_complex_array(owner):
        set_item(stand_in(getattr(owner, name)), ..., value)
    elif is_frame(owner) and name in (*owner.columns, *objects().scratch.get(id(owner), ())):
        set_item(owner, name, value)
    elif has_added_columns(owner):
        raise _not_with_added_columns(name)
    elif isinstance(owner, Traced) and hasattr(owner, "attributes") and vars(owner)["block"] is builder.block:
        owner.attributes[name] = value  # of a function, as `event.terminal`
    elif isinstance(owner, (Value, Traced, np.ndarray, ModuleType, type)):
        raise CompileError(f"`.{name}` of {describe(owner)} cannot be set in compiled code.")
    elif id(owner) in objects().births:
        objects().require_writable(owner)
        if objects().is_local(owner):
            run_now(object.__setattr__, owner, name, value)
        else:
            objects().births[id(vars(owner))] = vars(owner), objects().births[id(owner)][1]
            objects().assign(vars(owner), name, value)
    elif (id(owner), name) in objects().attributes_read and name not in objects().scratch.get(id(owner), ()):
        if getattr(owner, name) is not value:  # as it is in `self.table = filled(self.table)`
            borrowing.forget_attribute(owner, name)
    else:
        write_scratch(owner, name, value)
