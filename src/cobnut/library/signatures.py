"""The types in the signatures of the library's entries."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

if TYPE_CHECKING:  # a solver that runs as plain Python does not load the front end
    from cobnut.compiler.frontend.higher_order import function_values, switches
    from cobnut.compiler.frontend.values.arrays import Array
    from cobnut.compiler.ir.nodes import Value

# An overload is given operands, and gives what it has computed from them.
Operand: TypeAlias = "Array | Value | ArrayLike | Sequence[object] | None"
Computed: TypeAlias = "Array | Value"

# A substitute has NumPy's own types. One that may be given a list converts it, as NumPy would.
Vector = np.ndarray
Matrix = np.ndarray
Arrays = tuple[np.ndarray, ...]
Numeric = np.ndarray | float

Axis = int | tuple[int, ...] | None
DType = DTypeLike | None
Function = Callable[..., Any]  # the user's, which may give anything
Args = tuple[object, ...]  # SciPy's `args`, for that function
LinearMap = Callable[[Vector], Vector]

# What `close_over` and `find_switches` make of such a function.
Closed: TypeAlias = "function_values.Closed"
Switches: TypeAlias = "switches.Switches"
