"""Calling one compiled entry point from Python."""

import ctypes
import math

import numpy as np

from cobnut.compiler.backend.codegen import generate
from cobnut.compiler.ir.nodes import Block, Failure
from cobnut.compiler.runtime import external, native
from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.compiler.runtime.kernel import kernel
from cobnut.compiler.runtime.workspace import REPORTED, Workspace


@kernel
def _each_row(address: int, workspace: int, inputs: np.ndarray, outputs: np.ndarray) -> int:
    for row in range(len(inputs)):
        status = call_native(address, inputs[row], outputs[row], workspace)
        if status < 0:
            return status
        if status > 0:
            outputs[row] = math.nan
    return 0


class VectorFunction(native.Entry):
    """The C function `status f(double* x, double* out, void* workspace)`."""

    def __init__(self, function: Block, is_hasty: bool = False) -> None:
        super().__init__(generate(function, is_hasty=is_hasty).compiled())
        self._function = self.as_function(ctypes.c_void_p, ctypes.c_void_p)
        self._size: int = function.params[1].static_shape[0]

    def error(self, status: int, workspace: Workspace) -> BaseException:
        """What an external function raised is passed on as it is, with the line of the call."""
        failure = self.failure(status)
        if failure.exception is not external.ExternalFailure:
            return super().error(status, workspace)
        error = external.raised_by(int(workspace.words[REPORTED]))
        if failure.location:
            error.add_note(failure.location.render())
        return error

    def run(self, x: np.ndarray, first_if_rejected: float = math.nan) -> np.ndarray:
        """The rest of a rejected point's output is NaN."""
        out = np.empty(self._size)
        with self.borrowed_workspace() as workspace:
            status = self._function(x.ctypes.data, out.ctypes.data, workspace.address)
            if status < 0:
                raise self.error(status, workspace)
        if status:
            out[:1], out[1:] = first_if_rejected, math.nan
        return out

    def run_rows(self, points: np.ndarray) -> np.ndarray:
        outputs = np.empty((len(points), self._size))
        with self.borrowed_workspace() as workspace:
            if outputs.size and (status := _each_row(self.address, workspace.address, points, outputs)):
                raise self.error(status, workspace)
        return outputs

    def attempt(self, x: np.ndarray) -> tuple[np.ndarray, Failure | None, str | None]:
        """The output, any failure, and the message if that is a rejection. Only an interrupt is raised."""
        out = np.zeros(self._size)
        with self.borrowed_workspace() as workspace:
            status = self._function(x.ctypes.data, out.ctypes.data, workspace.address)
            failure = self.failure(status) if status else None
            if failure == native.INTERRUPTED:
                raise self.error(status, workspace)
            return out, failure, str(self.error(status, workspace)) if status > 0 else None
