"""Walks a function's IR and writes it as an LLVM module.

The C signature is `int64 entry(arguments..., workspace)`. A buffer argument is its pointer followed
by the sizes that are not static. The status is 0, or n for a rejection and -n for an error, where n
counts from 1 through the module's failures.
"""

from collections.abc import Callable, Container, Hashable, Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from cobnut.compiler.backend import calls, elementary, loops
from cobnut.compiler.backend.assembly import POINTER, Assembler, Operand, literal, llvm_type
from cobnut.compiler.backend.guards import as_branch
from cobnut.compiler.backend.instructions import INSTRUCTIONS
from cobnut.compiler.backend.interrupts import Interrupts
from cobnut.compiler.backend.memory import WORKSPACE, Addressing, Allocator, PlacedBuffer
from cobnut.compiler.backend.packing import interleave
from cobnut.compiler.backend.vector_plan import VectorPlan, plan_loops, stride_of
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, Block, Failure, Op, Value
from cobnut.compiler.ir.operations import Alloc, Check, Custom, If, Load, Loop, Persistent, Size, Symbol
from cobnut.compiler.ir.primitives import MUL, POW, PRIMITIVES, SCALE, SELECT, Apply, Primitive
from cobnut.compiler.passes.data_values import DataValues
from cobnut.compiler.passes.ties import Ties
from cobnut.compiler.runtime import native
from cobnut.compiler.runtime.workspace import CALLBACK_ERROR, MAX_REPORTED, REPORTED, RESULT

_MANY_LOOPS = 150  # in vector lanes. LLVM's time grows faster than the code
_FOOTER = """
attributes #0 = { nounwind "min-legal-vector-width"="512" }
!0 = !{!"branch_weights", i32 1, i32 2000}
"""
_CACHED_BYTES = 1 << 24  # a larger table comes from main memory

# By what they hold, so that a function's value, gradient and Hessian share one copy.
_packed: WeakValueDictionary[Hashable, np.ndarray] = WeakValueDictionary()


class Module(NamedTuple):
    text: str
    unit: "_Unit"
    is_hasty: bool

    def compiled(self) -> native.Compiled:
        unit = self.unit
        symbols = [name for name in unit.declarations if not name.startswith("llvm.")]
        return native.Compiled(
            native.machine_code(self.text, self.is_hasty),
            symbols,
            unit.allocator.layout(),
            unit.allocator.arrays,
            unit.failures,
        )


def generate(
    function: Block,
    machine: native.Machine | None = None,
    *,
    hears_signals: bool = True,
    has_short_loops: bool = False,
    is_hasty: bool = False,
) -> Module:
    width = (machine or native.host()).register_width
    plans = {} if is_hasty else plan_loops(function, width, gathers=not has_short_loops)
    unit = _Unit(plans, Ties(function), hears_signals)
    unit.counts_work, unit.is_large = not has_short_loops, len(plans) > _MANY_LOOPS and not has_short_loops
    Generator(unit).define("entry", function)
    return Module("\n".join([*unit.definitions, *unit.declarations.values(), _FOOTER]), unit, is_hasty)


class _Unit:
    """What the functions of one module share."""

    counts_work = True  # in loops that may be long; see `interrupts.py`
    is_large = False

    def __init__(self, plans: dict[Op, VectorPlan], ties: Ties, hears_signals: bool) -> None:
        self.plans, self.hears_signals = plans, hears_signals
        self.rounded = {value.op for value in ties.rounded}
        self.unfused = self.rounded.union(ties.twins)
        # The C library and a vector form round differently, so twins all take the form if one does.
        strides = (value.op for plan in plans.values() for value in plan.strides)
        in_lanes = [op for op in strides if isinstance(op, Apply) and elementary.vector_form(op.kind)]
        self.as_in_lanes = {twin for op in in_lanes for twin in ties.twins.get(op, ())}
        self.allocator = Allocator()
        self.data = DataValues()
        self.definitions: list[str] = []
        self.declarations: dict[str, str] = {}
        self.failures: list[tuple[Failure, Sequence[str]]] = []


class Generator:
    """Writes one LLVM function. Inside a vectorised loop, `plan` is set and `mask` has the live lanes."""

    def __init__(self, unit: _Unit) -> None:
        self.unit = unit
        self.asm = Assembler(unit.declarations)
        self.memory = Addressing(self.asm, unit.allocator, self.fail_if)
        self.interrupts = Interrupts(self, unit.hears_signals)
        self.values: dict[Value, Any] = {}
        self.plan: VectorPlan | None = None
        self.mask: Operand | None = None
        self.private: dict[Value, PlacedBuffer] = {}
        self.has_callbacks = False
        self.callers_stack: Operand | None = None  # in a callback, the top of the stack on entry

    @property
    def width(self) -> int:
        return self.plan.width if self.plan else 1

    def __getitem__(self, value: Value) -> Any:
        if value.constant is not None:
            return literal(value.constant, value.element)
        if value.array is not None and value not in self.values:
            self.values[value] = self.memory.bind(value.array, value.element)
        return self.values[value]

    def all(self, values: Sequence[Value]) -> list[Any]:
        return [self[value] for value in values]

    def wide(self, operand: Operand) -> Operand:
        return self.asm.widen(operand, self.width)

    def define(self, name: str, function: Block) -> None:
        parameters: list[Operand] = []

        def parameter(type: str) -> Operand:
            parameters.append(Operand(self.asm.fresh(), INT if type == BOOL else type))
            return self.asm.binary("icmp ne", parameters[-1], 0) if type == BOOL else parameters[-1]

        arguments = [self.assemble(param, parameter) for param in function.params]
        if function.owner is None:
            self.memory.clear_stack()
            self.asm.store(self.memory.word(CALLBACK_ERROR), literal(0))
        else:
            self.callers_stack = self.asm.load(self.memory.stack_top(), INT)
        self.interrupts.leave_if_cancelled()
        for result in self.run(function, arguments):
            self.asm.store(self.memory.word(RESULT), self._as_word(result))
        self.asm.do("ret i64 0")
        self.unit.definitions.append(self.asm.definition(name, [*parameters, WORKSPACE]))

    def _as_word(self, scalar: Operand) -> Operand:
        return self.asm.cast("zext", scalar, INT) if scalar.type == BOOL else scalar

    def assemble(self, value: Value, part: Callable[[str], Operand]) -> Operand | PlacedBuffer:
        """A value from its scalar parts: itself, or a buffer's pointer and run-time sizes."""
        if not value.is_buffer:
            return part(value.element)
        pointer = part(POINTER)
        return self.memory.wrap(
            pointer, value.buffer_type, [part(INT) if n is None else literal(n) for n in value.shape]
        )

    def parts(self, value: Value, like: Value | None = None) -> list[Operand]:
        """What `assemble` takes to make this value again, or to make one of the type of `like`."""
        if not value.is_buffer:
            return [self[value]]
        buffer = self[value]
        return [
            buffer.pointer,
            *(size for size, n in zip(buffer.shape, (like or value).shape, strict=True) if n is None),
        ]

    def run(
        self,
        block: Block,
        arguments: Sequence[Operand | PlacedBuffer] = (),
        skipped: Container[Op | None] = (),
    ) -> list[Any]:
        self.values.update(zip(block.params, arguments, strict=True))
        for op in block.ops:
            if op in skipped:
                self.values[op.result] = None
                continue
            handler = getattr(self, "on_primitive" if isinstance(op, Apply) else op.kind.handler)
            self.values.update(zip(op.results, handler(op), strict=True))
        return self.all(block.yields)

    # Scalars

    def on_primitive(self, op: Apply) -> Sequence[Operand]:
        operands = self.all(op.operands)
        if op.result.type == INT and any(operand.stride for operand in operands):
            strides = [None if operand.width > 1 else operand.stride for operand in operands]
            if stride := stride_of(op.kind, strides, op.operands[-1].integer):
                return [INSTRUCTIONS[INT][op.kind.name](self.asm, *operands)._replace(stride=stride)]
        if any(operand.varies for operand in operands):
            operands = [self.wide(operand) for operand in operands]
        if op.kind is MUL and op in self.unit.unfused:
            return [self.asm.binary("fmul", *operands)]
        if op in self.unit.as_in_lanes and (form := elementary.vector_form(op.kind)):
            return self.expand(form, operands)
        is_serial = (
            not self.plan and op.kind in (SCALE, SELECT) and any(b.repeats for b in op.block.ancestors())
        )
        if is_serial and (
            result := as_branch(self.asm, op, operands, lambda: self.compute(op.kind, operands))
        ):
            return result
        by_lane = op.by_lane or (op.kind is POW and op in self.unit.rounded)
        return [self.compute(op.kind, operands, by_lane)]

    def compute(
        self, primitive: Primitive | str, operands: Sequence[Operand], by_lane: bool = False
    ) -> Operand:
        kind = PRIMITIVES[primitive] if isinstance(primitive, str) else primitive
        if lowering := INSTRUCTIONS[operands[0].type].get(kind.name):
            return lowering(self.asm, *operands)
        if (symbol := kind.symbol) is None:
            return self.expand(elementary.COMPOSITES[kind.name], operands)[0]
        if operands[0].width > 1 and not by_lane and (form := elementary.vector_form(kind)):
            return self.expand(form, operands)[0]
        if operands[0].width == 1:
            return self._call_scalar(symbol, operands)
        asm = self.asm
        lanes = asm.once(POINTER, f"alloca {llvm_type(FLOAT, self.width)}")

        def one(lane: Operand) -> None:
            asm.store(
                asm.offset(lanes, lane), self._call_scalar(symbol, [asm.lane(v, lane) for v in operands])
            )

        asm.count_to(literal(self.width), one)
        return asm.load(lanes, FLOAT, self.width)

    def _call_scalar(self, symbol: str, operands: Sequence[Operand]) -> Operand:
        # Cython's exported functions end in a flag, which plain C functions may be given too.
        flag = [Operand("0", "i32")] if ":" in symbol else []
        return self.asm.call(FLOAT, 1, symbol, *operands, *flag)

    def expand(self, form: elementary.Form, operands: Sequence[Operand]) -> list[Operand]:
        plan, self.plan = self.plan, self.plan if operands[0].width > 1 else None
        results = [self.wide(result) for result in self.run(elementary.traced(form), operands)]
        self.plan = plan
        return results

    def on_any_lane(self, op: Op) -> Sequence[Operand]:
        return [self.asm.any_lane(self[op.operands[0]])]

    def on_symbol(self, op: Symbol) -> Sequence[Operand]:
        self.unit.declarations.setdefault(op.symbol, f'declare void @"{op.symbol}"()')
        return [self.asm.cast("ptrtoint", Operand(f'@"{op.symbol}"', POINTER), INT)]

    # Failures

    def fail_if(self, condition: Operand, failure: Failure, values: Sequence[Operand] = ()) -> None:
        asm, values = self.asm, values[:MAX_REPORTED]
        key = failure, tuple(value.type for value in values)
        if key not in self.unit.failures:
            self.unit.failures.append(key)
        number = self.unit.failures.index(key) + 1
        failing = self.live(condition) if condition.varies else condition
        failed, after = asm.fresh("b"), asm.fresh("b")
        asm.fork(asm.any_lane(failing), failed, after, rare=True)
        asm.begin(failed)
        for position, value in enumerate(values):
            if value.varies:
                lanes = self.live(self.wide(condition))
                bits = asm.cast(
                    "zext", asm.let(f"i{self.width}", 1, f"bitcast {lanes} to i{self.width}"), INT
                )
                value = asm.lane(
                    self.wide(value), asm.call(INT, 1, "llvm.cttz.i64", bits, literal(True, BOOL))
                )
            asm.store(self.memory.word(REPORTED + position), self._as_word(value))
        self.leave(literal(-number if failure.exception else number))
        asm.jump(after)
        asm.begin(after)

    def leave(self, status: Operand) -> None:
        if self.callers_stack:  # a callback's caller may recover, or else needs to pass the error on
            self.asm.store(self.memory.stack_top(), self.callers_stack)
            self.asm.store(self.memory.word(CALLBACK_ERROR), status)
        self.asm.do(f"ret {status}")
        self.asm.begin(self.asm.fresh("unreachable"))

    def live(self, lanes: Operand) -> Operand:
        return self.asm.binary("and", lanes, self.mask) if self.mask else lanes

    def on_check(self, op: Check) -> Sequence[Operand]:
        condition, *values = self.all(op.operands)
        self.fail_if(self.compute("not", [condition]), op.failure, values)
        return ()

    # Buffers

    def on_alloc(self, op: Alloc) -> Sequence[PlacedBuffer]:
        return [self.memory.allocate(op.result.buffer_type, self.all(op.operands), op.zeroed)]

    def on_size(self, op: Size) -> Sequence[Operand]:
        return [self.memory.snapshot(self[op.operands[0]]).shape[op.axis]]

    def on_grow(self, op: Op) -> Sequence[Operand]:
        self.memory.grow(*self.all(op.operands))
        return ()

    def on_load(self, op: Load) -> Sequence[Operand]:
        if self.plan and op in self.plan.repacked:
            return [self._load_repacked(op.result)]
        buffer, *index = self.all(op.operands)
        flat = self.memory.flat_index(buffer, index, self.width)

        def gather() -> list[Operand]:
            return [self.memory.load(buffer, flat, self.width, self.mask)]

        return self._by_runs(op, flat, lambda at: [self.wide(self.memory.load(buffer, at, 1, None))], gather)

    def _by_runs(
        self,
        op: Op,
        flat: Operand,
        shared: Callable[[Operand], list[Operand]],
        general: Callable[[], list[Operand]],
    ) -> list[Operand]:
        """Use `shared` with the one index, if all lanes turn out to have the same."""
        if not self.plan or op not in self.plan.in_runs or self.mask:
            return general()
        first = self.asm.lane(flat, literal(0))
        mixed = self.asm.any_lane(self.asm.binary("icmp ne", flat, self.wide(first)))
        return self.asm.either(mixed, general, lambda: shared(first))

    def _load_repacked(self, value: Value) -> Operand:
        unit = self.unit
        axes = unit.data.axes(value) or ()
        index = self.all(axes)
        axis = next(k for k, i in enumerate(index) if i.varies)
        key = unit.data.signature(value, axes), axis, self.width
        if (packed := _packed.get(key)) is None:
            packed = _packed[key] = interleave(unit.data.evaluate(value, axes), axis, self.width)
        table = self.memory.bind(packed, value.element)
        index[axis] = self.asm.binary("udiv exact", index[axis], self.width)
        flat = self.memory.flat_index(table, [*index, Operand("0", INT, 1, 1)], self.width)
        if packed.nbytes > _CACHED_BYTES:
            self.memory.prefetch(table, flat, self.width)
        return self.memory.load(table, flat, self.width, None)

    def on_store(self, op: Op) -> Sequence[Operand]:
        buffer, *index, value = self.all(op.operands)
        self.memory.store(
            buffer, self.memory.flat_index(buffer, index, self.width), self.wide(value), self.mask
        )
        return ()

    def on_add_at(self, op: Op) -> Sequence[Operand]:
        buffer, *index, value = self.all(op.operands)
        value, mask = self.wide(value), self.mask
        if self.plan and not any(i.varies for i in index):
            if mask:
                value, mask = self.asm.select(mask, value, self.wide(literal(0, value.type))), None
            if op.operands[0] in self.private:
                buffer, index = self.private[op.operands[0]], [*index, Operand("0", INT, 1, 1)]
                value = self.across_lanes("add", value, self.plan.register_width)
            else:
                value = self.across_lanes("add", value)
        flat = self.memory.flat_index(buffer, index, value.width)

        def add(at: Operand, term: Operand) -> list[Operand]:
            self.memory.add_at(buffer, at, term, mask)
            return []

        return self._by_runs(
            op, flat, lambda at: add(at, self.across_lanes("add", value)), lambda: add(flat, value)
        )

    def across_lanes(self, reducer: str, vector: Operand, width: int = 1) -> Operand:
        while vector.width > width:
            lanes, half = range(vector.width), vector.width // 2
            vector = self.compute(
                reducer, [self.asm.shuffle(vector, part) for part in (lanes[:half], lanes[half:])]
            )
        return vector

    def on_push(self, op: Op) -> Sequence[Operand]:
        for value in op.operands:
            if value.is_buffer:
                self.memory.push_buffer(self[value])
        self.memory.push([self[value] for value in op.operands if not value.is_buffer])
        return ()

    def on_pop(self, op: Op) -> Sequence[Operand | PlacedBuffer]:
        scalars = [result for result in op.results if not result.is_buffer]
        popped: dict[Value, Operand | PlacedBuffer] = dict(
            zip(scalars, self.memory.pop([v.element for v in scalars]), strict=True)
        )
        popped |= {
            result: self.memory.pop_buffer(result.buffer_type)
            for result in op.results[::-1]
            if result.is_buffer
        }
        return [popped[result] for result in op.results]

    # Calls

    def on_address(self, op: Op) -> Sequence[Operand]:
        buffer, *index = self.all(op.operands)
        flat = self.memory.flat_index(buffer, index, 1)
        return [
            self.asm.cast(
                "ptrtoint", self.asm.offset(self.memory.snapshot(buffer).pointer, flat, buffer.stored), INT
            )
        ]

    on_call, on_callback = calls.call, calls.callback

    def on_foreign(self, op: Op) -> Sequence[PlacedBuffer]:
        address, size = self.all(op.operands)
        return [self.memory.wrap(self.asm.cast("inttoptr", address, POINTER), op.result.buffer_type, [size])]

    def on_persistent(self, op: Persistent) -> Sequence[PlacedBuffer]:
        (words,) = op.result.static_shape
        start = self.unit.allocator.take(words)
        self.unit.allocator.handles.append((slice(start, start + words), op.release))
        return [self.memory.wrap(self.memory.word(start), op.result.buffer_type, [literal(words)])]

    def on_custom(self, op: Custom) -> Sequence[Operand]:
        return self.run(op.body)

    # Control flow

    def on_loop(self, op: Loop) -> Sequence[Operand]:
        if op.is_shared:
            return calls.shared_loop(self, op)
        plan = self.unit.plans.get(op)
        return loops.vectorised(self, op, plan) if plan else loops.sequential(self, op)

    def on_if(self, op: If) -> Sequence[Operand | PlacedBuffer]:
        condition = self[op.operands[0]]
        if condition.varies:
            sides = zip((condition, self.compute("not", [condition])), op.blocks, strict=True)
            then, otherwise = [self._run_in_lanes(self.live(lanes), block) for lanes, block in sides]
            return [self.asm.select(condition, a, b) for a, b in zip(then, otherwise, strict=True)]
        rare = op.is_rare
        widen = self.plan is not None and (rare or any(result in self.plan.strides for result in op.results))

        def side(block: Block) -> list[Operand]:
            self.run(block)
            parts = [
                part for pair in zip(block.yields, op.results, strict=True) for part in self.parts(*pair)
            ]
            return [self.wide(part) for part in parts] if widen else parts

        merged = iter(self.asm.either(condition, lambda: side(op.body), lambda: side(op.blocks[1]), rare))
        return [self.assemble(result, lambda _: next(merged)) for result in op.results]

    def _run_in_lanes(self, lanes: Operand, block: Block) -> list[Operand]:
        outer, self.mask = self.mask, lanes

        def run() -> list[Operand]:
            return [self.wide(value) for value in self.run(block)]

        idle = [self.wide(literal(0, value.element)) for value in block.yields]
        results = self.asm.either(self.asm.any_lane(lanes), run, lambda: idle) if block.ops else run()
        self.mask = outer
        return results
