"""The compiled meanings of `compiler/runtime/intrinsics.py`."""

from functools import partial

import numpy as np

from cobnut.compiler.errors import CompileError, Location
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.registry import overload
from cobnut.compiler.frontend.state.objects import Storage, objects
from cobnut.compiler.frontend.state.signals import PathEnds
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays
from cobnut.compiler.frontend.values.arrays import NUMBERS, Array, Scalar, Size, as_array
from cobnut.compiler.frontend.values.broadcasting import map_elements
from cobnut.compiler.frontend.values.labelled import as_labelled, is_labelled
from cobnut.compiler.frontend.values.on_data import is_concrete
from cobnut.compiler.ir.emit import apply, require, without_gradient
from cobnut.compiler.ir.nodes import FLOAT, INT, BufferType, Failure, Value, as_value, data
from cobnut.compiler.ir.operations import Address, Foreign, Persistent
from cobnut.compiler.runtime.kernel import Link, Signature, kernel
from cobnut.library.signatures import Computed, Function, Operand

_PREFIX = "cobnut.compiler.runtime.intrinsics."

overload(_PREFIX + "is_known", always=True)(lambda value: is_concrete(value))
overload(_PREFIX + "writable_copy", always=True)(lambda array: arrays.copy(as_array(array)))
overload(_PREFIX + "symbol_address", effects=True)(lambda name: tracer().symbol(name))
overload(_PREFIX + "shift_left", always=True)(lambda word, bits: apply("shift_left", word, bits))
overload(_PREFIX + "shift_right", always=True)(lambda word, bits: apply("shift_right", word, bits))
overload(_PREFIX + "wrapping_add", always=True)(lambda a, b: apply("add", a, b))


def _higher_order(name: str, /, *args: object, **kwargs: object) -> object:
    """Only solvers and factorisations need these modules. Each function there has its intrinsic's name."""
    from cobnut.compiler.frontend.higher_order import derivative_rules, function_values, switches, templates

    meanings = vars(derivative_rules) | vars(function_values) | vars(switches) | vars(templates)
    return meanings[name](*args, **kwargs)


for _name in (
    "with_rules", "close_over", "as_callback", "find_switches", "bending_with", "traced_once", "call_traced",
    "fingerprint",
):  # fmt: skip
    overload(_PREFIX + _name, effects=True)(partial(_higher_order, _name))


@overload(_PREFIX + "call_converting", effects=True)
def _call_converting(convert: Function, watch: Function, /, *args: object, **kwargs: object) -> object:
    return calls.call_converting(convert, *args, **kwargs)


@overload(_PREFIX + "stop_gradient", always=True)
def _stop_gradient(value: Operand) -> Operand:
    return value if is_concrete(value) else map_elements(without_gradient, value)


@overload(_PREFIX + "runtime_input", effects=True)
def _runtime_input(array: np.ndarray) -> Array:
    if (id(array),) not in objects().bound:
        objects().bound[(id(array),)] = array, data(array, fixed=False)
    return Array(Storage(objects().bound[(id(array),)][1], is_data=True), array.shape)


@overload(_PREFIX + "in_form_of")
def _in_form_of(example: object, values: Array) -> object:
    if is_labelled(example):
        return as_labelled(example).holding(values)
    return arrays.as_list(values) if isinstance(example, list) else values


@overload(_PREFIX + "reject", effects=True)
def _reject(cause: str, detail: str = "", *values: Scalar, raises: type[Exception] | None = None) -> None:
    failure = Failure(None, cause.replace("{", "{{").replace("}", "}}"), tracer().location, detail)
    tracer().check(False, failure, *values, raises=raises)
    raise PathEnds


@overload(_PREFIX + "refuse_unless", effects=True)
def _refuse_unless(condition: Value | bool, reason: str) -> None:
    if is_concrete(condition) and not condition:
        raise CompileError(reason)
    with tracer().guarded_by(()):
        require(condition, CompileError, reason)


@overload(_PREFIX + "differs_from_python", effects=True)
def _differs_from_python(by: float) -> None:
    tracer().tolerance = max(tracer().tolerance, by)


@overload(_PREFIX + "prefers_loops", effects=True)
def _prefers_loops() -> bool:
    return tracer().lessons.in_loops


@overload(_PREFIX + "shaking", effects=True)
def _shaking() -> Array | None:
    shake = tracer().lessons.shake
    return None if shake is None else _runtime_input(shake)


@overload(_PREFIX + "has_fallback", effects=True)
def _has_fallback() -> tuple[object, bool]:
    place, verdicts = tracer().location, tracer().lessons.fatal_handlers or {}
    return place, place is not None and not verdicts.get(place, True)


@overload(_PREFIX + "failure_trial", effects=True)
def _failure_trial(place: Location | None) -> Value | bool:
    builder = tracer()
    if place is None or builder.lessons.fatal_handlers is None or place in builder.lessons.fatal_handlers:
        return False
    builder.trials.append(place)
    builder.failure_trials.add(place)
    return builder.call(-len(builder.trials), [], []) > 0


@overload(_PREFIX + "floats_at", effects=True)
def _floats_at(address: Value, length: Size) -> Array:
    size = as_value(length)
    memory = tracer().emit(Foreign([address, size])).add_result(BufferType(FLOAT, (size.integer,)))
    return arrays.wrap(memory)


@overload(_PREFIX + "with_memory", effects=True)
def _with_memory(words: int, release: Function, action: Function) -> object:
    memory = tracer().emit(Persistent(release)).add_result(BufferType(INT, (words,)))
    return calls.call(action, arrays.wrap(memory))


def _pass(argument: Operand, passed: list[Value], touched: list[Value]) -> Computed:
    """Add the C argument for a number or an array, and give that as a traced value."""
    if isinstance(argument, NUMBERS):
        passed.append(as_value(argument) + 0)
        return as_value(argument)
    array = arrays.writable(argument) if objects().birthplace(argument) else as_array(argument)
    if not array.contiguous:
        raise CompileError("A native call needs contiguous arrays.")
    start = map(as_value, array.locate([0] * array.ndim))
    passed.append(tracer().emit(Address([array.buffer, *start])).add_result(INT))
    touched.append(array.buffer)
    return array


@overload(_PREFIX + "call_native", effects=True)
def call_native(address: Size, *arguments: Operand) -> Value:
    passed: list[Value] = []
    touched: list[Value] = []
    for argument in arguments:
        _pass(argument, passed, touched)
    return tracer().call(address, passed, touched)


@overload(_PREFIX + "call_kernel", effects=True)
def _call_kernel(callee: kernel, *arguments: Operand) -> None:
    passed: list[Value] = []
    touched: list[Value] = []

    def describe(argument: Operand) -> Signature:
        if isinstance(argument, tuple):
            return type(argument), tuple(map(describe, argument))
        traced = _pass(argument, passed, touched)
        passed.extend(map(as_value, getattr(traced, "shape", ())))
        return BufferType(traced.type, (None,) * traced.ndim) if isinstance(traced, Array) else traced.type

    link = Link(callee, describe(arguments))
    tracer().call(tracer().symbol(link.symbol), passed, touched, link)
