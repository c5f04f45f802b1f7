"""The compiled meanings of `compiler/intrinsics.py`."""

from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend import arrays
from cobnut.compiler.frontend.arrays import NUMBERS, Array, as_array, map_elements
from cobnut.compiler.frontend.control import PathEnds
from cobnut.compiler.frontend.custom import call_with_rules
from cobnut.compiler.frontend.heap import Storage, heap
from cobnut.compiler.frontend.plain import is_concrete
from cobnut.compiler.frontend.registry import overload
from cobnut.compiler.ir.emit import apply, require
from cobnut.compiler.ir.nodes import FLOAT, INT, Value, data
from cobnut.compiler.ir.rules import as_value

_PREFIX = "cobnut.compiler.intrinsics."

overload(_PREFIX + "is_known", always=True)(lambda value: is_concrete(value))
overload(_PREFIX + "with_rules", effects=True)(call_with_rules)
overload(_PREFIX + "symbol_address", effects=True)(lambda name: heap().symbol(name))
overload(_PREFIX + "shift_left", always=True)(lambda word, bits: apply("shift_left", word, bits))
overload(_PREFIX + "shift_right", always=True)(lambda word, bits: apply("shift_right", word, bits))
overload(_PREFIX + "wrapping_add", always=True)(lambda a, b: apply("add", a, b))


@overload(_PREFIX + "stop_gradient", always=True)
def _stop_gradient(value: Any) -> Any:
    if is_concrete(value):
        return value
    return map_elements(lambda x: apply("stop_gradient", x) if x.type == FLOAT else x, value)


@overload(_PREFIX + "runtime_input", effects=True)
def _runtime_input(array: np.ndarray) -> Array:
    if (id(array),) not in heap().bound:
        heap().bound[(id(array),)] = array, data(array, fixed=False)
    return Array(Storage(heap().bound[(id(array),)][1], is_data=True), array.shape)


@overload(_PREFIX + "reject", effects=True)
def _reject(cause: str) -> None:
    require(False, None, cause.replace("{", "{{").replace("}", "}}"))
    raise PathEnds


@overload(_PREFIX + "call_native", effects=True)
def call_native(address: Any, *arguments: Any) -> Value:
    builder, passed, touched = heap(), [], []
    for argument in arguments:
        if isinstance(argument, NUMBERS):
            passed.append(as_value(argument) + 0)
            continue
        array = arrays.writable(argument) if builder.birthplace(argument) else as_array(argument)
        if not array.contiguous:
            raise CompileError("A native call needs contiguous arrays.")
        start = [as_value(i) for i in array.locate([0] * array.ndim)]
        passed.append(builder.emit("address", [array.buffer, *start]).add_result(INT))
        touched.append(array.buffer)
    return builder.call(address, passed, touched)
