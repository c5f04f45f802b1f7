"""LLVM code for calls out to C and to kernels, and for C's calls back in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cobnut.compiler.backend.assembly import POINTER, Operand, literal
from cobnut.compiler.backend.memory import WORKSPACE
from cobnut.compiler.ir.analysis import captures
from cobnut.compiler.ir.nodes import INT, Block, Op
from cobnut.compiler.ir.operations import Call, Symbol
from cobnut.compiler.runtime.native import Linkable
from cobnut.compiler.runtime.workspace import CALLBACK_ERROR, MAX_REPORTED, REPORTED, THREADS

if TYPE_CHECKING:
    from cobnut.compiler.backend.codegen import Generator


def call(generator: Generator, op: Call) -> Sequence[Operand]:
    """The workspace of a kernel lies inside this function's."""
    asm, memory = generator.asm, generator.memory
    address, *arguments = [generator[value] for value in op.operands if not value.is_buffer]
    compiled = op.kernel.load().compiled if isinstance(op.kernel, Linkable) else None
    if compiled:
        start = generator.unit.allocator.embed(compiled.layout, compiled.arrays)
        arguments.append(memory.word(start))
    elif isinstance(callee := op.operands[0].op, Symbol) and callee.symbol.startswith("cobnut."):
        # A handler that ran on entering a Python callback would raise where nothing can catch it.
        generator.interrupts.run_signal_handlers()
    function = asm.cast("inttoptr", address, POINTER)
    status = asm.let(INT, 1, f"call i64 {function.text}({', '.join(map(str, arguments))})")
    if generator.has_callbacks:
        passed_on = asm.load(memory.word(CALLBACK_ERROR), INT)
        with asm.only_if(asm.binary("icmp slt", passed_on, 0), rare=True):
            generator.leave(passed_on)
    if compiled:
        offset = len(generator.unit.failures)
        generator.unit.failures += [
            (failure._replace(location=op.location), types) for failure, types in compiled.failures
        ]
        with asm.only_if(asm.binary("icmp ne", status, 0), rare=True):
            for word in range(REPORTED, REPORTED + MAX_REPORTED):
                asm.store(memory.word(word), asm.load(memory.word(start + word), INT))
            is_error = asm.binary("icmp slt", status, 0)
            generator.leave(
                asm.binary("add", status, asm.select(is_error, literal(-offset), literal(offset)))
            )
    return [status]


def _outlined(generator: Generator, block: Block) -> tuple[Generator, str]:
    """For a new function. What the block captures travels through the workspace, its last argument."""
    inner = type(generator)(generator.unit)
    for value in captures(block):
        if value.array is None:
            loaded = []
            for part in generator.parts(value):
                word = generator.unit.allocator.take(1)
                generator.asm.store(generator.memory.word(word), part)
                loaded.append(inner.asm.load(inner.memory.word(word), part.type))
            inner.values[value] = inner.assemble(value, lambda _: loaded.pop(0))  # noqa: B023
    return inner, generator.asm.fresh(f"part{len(generator.unit.definitions)}_")


def _addresses(generator: Generator, name: str) -> list[Operand]:
    return [
        generator.asm.cast("ptrtoint", pointer, INT) for pointer in (Operand(f"@{name}", POINTER), WORKSPACE)
    ]


def callback(generator: Generator, op: Op) -> Sequence[Operand]:
    inner, name = _outlined(generator, op.body)
    inner.define(name, op.body)
    generator.has_callbacks = True
    return _addresses(generator, name)


def shared_loop(generator: Generator, loop: Op) -> Sequence[Operand]:
    """The loop becomes a function of a range of its iterations, which `loop_threads.py` hands out."""
    asm, trips = generator.asm, generator[loop.operands[0]]
    inner, name = _outlined(generator, loop.body)
    inner.memory.is_shared = True
    first, end = Operand("%first", INT), Operand("%end", INT)
    inner.asm.count_to(
        inner.asm.binary("sub", end, first),
        lambda k: inner.run(loop.body, [inner.asm.binary("add", first, k)]),
    )
    inner.asm.do("ret i64 0")
    generator.unit.definitions.append(inner.asm.definition(name, [first, end, WORKSPACE]))
    threads = asm.load(generator.memory.word(THREADS), INT)
    (status,) = asm.either(
        asm.binary("icmp sgt", threads, 1),
        lambda: [
            asm.call(
                INT,
                1,
                "cobnut.compiler.runtime.loop_threads:share",
                *_addresses(generator, name),
                trips,
                threads,
            )
        ],
        lambda: [asm.let(INT, 1, f"call i64 @{name}(i64 0, {trips}, {WORKSPACE})")],
    )
    with asm.only_if(asm.binary("icmp ne", status, 0), rare=True):
        generator.leave(status)
    return [trips]
