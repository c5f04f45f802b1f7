"""LLVM code for calls out to C and to kernels, and for C's calls back in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cobnut.compiler.backend.assembly import POINTER, Operand, literal
from cobnut.compiler.backend.memory import WORKSPACE
from cobnut.compiler.backend.workspace import CALLBACK_ERROR, MAX_REPORTED, REPORTED
from cobnut.compiler.ir.analysis import captures
from cobnut.compiler.ir.nodes import INT, Op

if TYPE_CHECKING:
    from cobnut.compiler.backend.codegen import Generator


def call(generator: Generator, op: Op) -> Sequence[Operand]:
    """With an attribute, the callee is that kernel. Its workspace lies inside this function's."""
    asm, memory = generator.asm, generator.memory
    address, *arguments = [generator[value] for value in op.operands if not value.is_buffer]
    if op.attribute:
        compiled = op.attribute.load().compiled
        start = generator.unit.allocator.embed(compiled.layout, compiled.arrays)
        arguments.append(memory.word(start))
    function = asm.cast("inttoptr", address, POINTER)
    status = asm.let(INT, 1, f"call i64 {function.text}({', '.join(map(str, arguments))})")
    if generator.has_callbacks:
        passed_on = asm.load(memory.word(CALLBACK_ERROR), INT)
        with asm.only_if(asm.binary("icmp slt", passed_on, 0), rare=True):
            generator.leave(passed_on)
    if op.attribute:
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


def callback(generator: Generator, op: Op) -> Sequence[Operand]:
    """What the block captures travels through the workspace, which is the function's last argument."""
    asm, inner = generator.asm, type(generator)(generator.unit)
    name = asm.fresh(f"callback{len(generator.unit.definitions)}_")
    for value in captures(op.blocks[0]):
        if value.constant is None:
            loaded = []
            for part in generator.parts(value):
                word = generator.unit.allocator.take(1)
                asm.store(generator.memory.word(word), part)
                loaded.append(inner.asm.load(inner.memory.word(word), part.type))
            inner.values[value] = inner.assemble(value, lambda _: loaded.pop(0))  # noqa: B023
    inner.define(name, op.blocks[0])
    generator.has_callbacks = True
    return [asm.cast("ptrtoint", pointer, INT) for pointer in (Operand(f"@{name}", POINTER), WORKSPACE)]
