"""From an LLVM module to a function that can be called."""

import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, Protocol, runtime_checkable

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from cobnut.compiler.errors import AtWall, FailureKind
from cobnut.compiler.ir.nodes import DTYPES, FLOAT, Failure
from cobnut.compiler.runtime import cache as disk
from cobnut.compiler.runtime.symbols import DEFINED, address_of
from cobnut.compiler.runtime.workspace import REPORTED, Workspace, WorkspaceLayout

# Characters of a module. Past that, LLVM's best register allocator takes quadratic time, and gains little.
_HUGE = 1_500_000
INTERRUPTED = Failure(KeyboardInterrupt, "a signal's handler raised")
# Like every function of `pythonapi`, it raises the exception that it leaves set.
_raise = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(("PyErr_Restore", ctypes.pythonapi))


class Machine(NamedTuple):
    triple: str
    cpu: str
    features: str

    @property
    def register_width(self) -> int:
        """How many floats a vector register holds."""
        return 8 if "+avx512f" in self.features else 4 if "+avx," in self.features else 2

    @property
    def key(self) -> str:
        return " ".join((*self, llvmlite.__version__))

    def target(self, is_hasty: bool = False) -> llvm.TargetMachine:
        target, effort = llvm.Target.from_triple(self.triple), 0 if is_hasty else 2
        return target.create_target_machine(self.cpu, self.features, opt=effort, reloc="pic", jit=True)


_LEVELS = {"x86-64": "", "x86-64-v3": "+avx,+avx2,+fma"}


@cache
def host() -> Machine:
    """This machine, or the lesser x86 level named in COBNUT_CPU."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if level := os.environ.get("COBNUT_CPU"):
        if level not in _LEVELS:
            raise ValueError(f"COBNUT_CPU must be one of {', '.join(_LEVELS)}, not {level!r}.")
        return Machine(llvm.get_process_triple(), level, _LEVELS[level])
    return Machine(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )


def assemble(text: str, machine: Machine, is_hasty: bool = False) -> bytes:
    """Machine code for a module. The IR has been optimised already, so LLVM only selects instructions."""
    with (
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
        machine.target(is_hasty or len(text) > _HUGE) as target,
    ):
        module.triple, module.data_layout = machine.triple, str(target.target_data)
        module.verify()
        return bytes(target.emit_object(module))


def machine_code(text: str, is_hasty: bool = False) -> bytes:
    key = disk.digest(text, host().key, *["hasty"] * is_hasty)
    code = disk.read(key)
    if code is None:
        code = assemble(text, host(), is_hasty)
        disk.write(key, code)
    return code


class Compiled(NamedTuple):
    code: bytes
    symbols: Sequence[str]  # the C functions that it calls
    layout: WorkspaceLayout
    arrays: Sequence[np.ndarray]
    failures: Sequence[tuple[Failure, Sequence[str]]]  # each with the types of the values it reports


class Entry:
    """A loaded function; see `codegen.py` for its signature and status."""

    def __init__(self, compiled: Compiled) -> None:
        for name in compiled.symbols:
            llvm.add_symbol(name, DEFINED.get(name) or address_of(name))
        self._engine = llvm.create_mcjit_compiler(empty := llvm.parse_assembly(""), host().target())
        self._engine.remove_module(empty)  # or it would set up a code generator for it
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(compiled.code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address("entry")
        self.compiled = compiled
        self._idle: list[Workspace] = []

    def workspace(self) -> Workspace:
        return Workspace(self.compiled.layout, self.compiled.arrays, self._engine)

    @contextmanager
    def borrowed_workspace(self) -> Iterator[Workspace]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self.workspace()
        try:
            yield workspace
        finally:
            self._idle.append(workspace)

    def as_function(self, *argument_types: type) -> Callable[..., int]:
        """A ctypes function, which runs without the GIL."""
        return ctypes.CFUNCTYPE(ctypes.c_int64, *argument_types, ctypes.c_void_p)(self.address)

    @property
    def n_causes(self) -> int:
        return len(self.compiled.failures)

    def failure(self, status: int) -> Failure:
        return self.compiled.failures[abs(status) - 1][0]

    def cause(self, status: int) -> str:
        """Why a point was rejected, and where."""
        failure = self.failure(status)
        where = f" ({failure.location})" if failure.location else ""
        return AtWall(where) if failure.kind is FailureKind.WALL else failure.message + where

    def error(self, status: int, workspace: Workspace) -> BaseException:
        """The exception that a negative status stands for."""
        failure, types = self.compiled.failures[abs(status) - 1]
        words = workspace.words[REPORTED:]
        if failure == INTERRUPTED:
            addresses, words[:3] = words[:3].tolist(), 0  # their references are handed over, once
            try:
                _raise(*addresses)
            except BaseException as raised:
                return raised
        values = [
            words.view(np.float64)[k] if type == FLOAT else DTYPES[type](words[k])
            for k, type in enumerate(types)
        ]
        message = (failure.message + failure.detail).format(*(value.item() for value in values))
        exception = failure.exception or ArithmeticError
        # The class's own constructor may want other arguments than a message.
        error = exception.__new__(exception)
        error.args = ("\n".join(filter(None, [message, failure.location and failure.location.render()])),)
        return error


@runtime_checkable
class Linkable(Protocol):
    """A compiled function that other compiled code calls."""

    def load(self) -> Entry: ...
