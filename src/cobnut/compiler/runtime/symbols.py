"""Finding C functions by name, so that cached machine code can be linked in any process.

A plain name is in the C library or in Python. `module:function` is a function that a Cython module
exports, a ctypes callback in a Python module, or a C symbol that an extension module can see.
"""

import ctypes
import importlib
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

_LINKED_ON_WINDOWS = {"sksundae": "sundials_*.dll"}
DEFINED: dict[str, int] = {}  # the kernels that have been loaded for linking


@cache
def address_of(name: str) -> int:
    module_name, _, function_name = name.rpartition(":")
    if not module_name:
        c_library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
        function = getattr(ctypes.pythonapi if name.startswith("Py") else c_library, name)
    else:
        module = importlib.import_module(module_name)
        if capsule := getattr(module, "__pyx_capi__", {}).get(function_name):
            return int(_capsule_pointer(capsule, _capsule_name(capsule)))
        exported = (getattr(ctypes.CDLL(file), function_name, None) for file in _libraries_of(module))
        if (function := vars(module).get(function_name) or next(filter(None, exported), None)) is None:
            raise ImportError(f"{module_name} has no C function {function_name}.")
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _libraries_of(module: ModuleType) -> Iterator[str]:
    """Windows does not look for a symbol in the libraries that an extension module is linked to."""
    yield str(module.__file__)
    if pattern := _LINKED_ON_WINDOWS.get(module.__name__.partition(".")[0]):
        in_wheel = Path(str(module.__file__)).parents[1].glob(f"*.libs/{pattern}")
        yield from map(str, sorted(in_wheel) or sorted(Path(sys.prefix, "Library", "bin").glob(pattern)))
