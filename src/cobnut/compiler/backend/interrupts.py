"""How native code that may run for long notices Ctrl-C, and a cancelled run.

Such loops count their work. Every few hundredths of a second they read the workspace's flag, and let
Python run the handlers of any signals that have arrived. A short evaluation never gets that far.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from cobnut.compiler.backend.assembly import POINTER, Operand, literal
from cobnut.compiler.ir.analysis import op_work, work
from cobnut.compiler.ir.nodes import INT, MAX_SIZE, Failure, Op
from cobnut.compiler.ir.operations import Call
from cobnut.compiler.runtime.native import INTERRUPTED
from cobnut.compiler.runtime.workspace import CANCELLED

if TYPE_CHECKING:
    from cobnut.compiler.backend.codegen import Generator

_PATIENCE = 1 << 26  # in the units of `work`
_CALL = 1 << 14  # the work that a call of other code is taken for


class Interrupts:
    """For one LLVM function. Without `hears_signals` it never waits for the GIL."""

    def __init__(self, generator: Generator, hears_signals: bool) -> None:
        self.generator, self.hears_signals = generator, hears_signals
        self._patience: Operand | None = None  # on the stack, as threads may share the workspace

    def leave_if_cancelled(self) -> None:
        asm = self.generator.asm
        flag = asm.let(INT, 1, f"load volatile i64, {self.generator.memory.word(CANCELLED)}")
        self.generator.fail_if(asm.binary("icmp ne", flag, 0), Failure(KeyboardInterrupt, ""))

    def count_iteration(self, loop: Op) -> None:
        """A loop over an array's length is short enough not to count, unless it is known to be long."""
        asm, body, trips = self.generator.asm, loop.body, loop.operands[0]
        if not self.generator.unit.counts_work:
            return
        if trips.high <= MAX_SIZE and (trips.constant is None or op_work(loop) < 16 * _PATIENCE):
            return
        if self._patience is None:
            self._patience = asm.once(POINTER, "alloca i64")
            asm.prologue.append(f"store i64 {_PATIENCE}, {self._patience}")
        cost = 4 + work(body) + _CALL * sum(isinstance(op, Call) for op in body.walk())
        left = asm.binary("sub", asm.load(self._patience, INT), min(cost, _PATIENCE))
        asm.store(self._patience, left)
        with asm.only_if(asm.binary("icmp slt", left, 0), rare=True):
            asm.store(self._patience, literal(_PATIENCE))
            self.leave_if_cancelled()
            self.run_signal_handlers()

    def run_signal_handlers(self) -> None:
        """What one raises is reported as the addresses of its type, value and traceback."""
        if not self.hears_signals:
            return
        asm = self.generator.asm
        places = [asm.once(POINTER, "alloca i64") for _ in range(3)]
        state = asm.call("i32", 1, "PyGILState_Ensure")
        asm.call("i32", 1, "PyErr_CheckSignals")
        asm.call("void", 1, "PyErr_Fetch", *places)
        asm.call("void", 1, "PyGILState_Release", state)
        raised = [asm.load(place, INT) for place in places]
        self.generator.fail_if(asm.binary("icmp ne", raised[0], 0), INTERRUPTED, raised)
