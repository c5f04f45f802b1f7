"""The types in the signatures of the library's entries."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cobnut.compiler.frontend.values.arrays import Array
from cobnut.compiler.ir.nodes import Value

# An overload is given operands, and gives what it has computed from them.
Operand = Array | Value | ArrayLike | Sequence[object] | None
Computed = Array | Value

# A substitute has NumPy's own types. One that may be given a list converts it, as NumPy would.
Vector = np.ndarray
Matrix = np.ndarray
Arrays = tuple[np.ndarray, ...]
Numeric = np.ndarray | float

Axis = int | tuple[int, ...] | None
DType = DTypeLike | None
Function = Callable[..., Any]  # the user's, which may give anything
