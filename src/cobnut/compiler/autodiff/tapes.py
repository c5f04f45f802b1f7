"""Reverse mode needs the stack for itself, so what an earlier derivative keeps there moves to buffers."""

from collections.abc import Sequence

from cobnut.compiler.autodiff.activity import differentiated
from cobnut.compiler.ir.builder import Builder
from cobnut.compiler.ir.emit import for_each
from cobnut.compiler.ir.nodes import FLOAT, INT, Block, Op, Value
from cobnut.compiler.ir.operations import Grow, Pop
from cobnut.compiler.passes.rewriter import Rewriter, copy_param


def without_stack(function: Block) -> Block:
    if not any(isinstance(op, Pop) for op in differentiated(function)):
        return function
    with Builder() as builder:
        builder.root.yields = _Taper().inline(
            function, [copy_param(builder.root, p) for p in function.params]
        )
    return builder.root


class _Taper(Rewriter):
    """Floats have one tape, and all else another. Each comes with the number of elements on it."""

    on_custom = on_callback = Rewriter.copy_unchanged

    def __init__(self) -> None:
        super().__init__()
        alloc = self.builder.alloc
        self.tapes = [(alloc(type, [0], growable=True), alloc(INT, [1])) for type in (INT, FLOAT)]

    def clobbers(self, old: Block) -> None:
        return None

    def _put(self, value: Value) -> None:
        builder = self.builder
        if value.is_buffer:
            for_each(builder.shape(value), lambda index: self._put(builder.load(value, index)))
            for size in reversed(builder.shape(value)):
                self._put(size)
            return
        tape, count = self.tapes[value.type == FLOAT]
        top = builder.load(count, [0])
        builder.emit(Grow([tape, top + 1]))
        builder.store(tape, [top], value)
        builder.store(count, [0], top + 1)

    def _take(self, type: str) -> Value:
        builder, (tape, count) = self.builder, self.tapes[type == FLOAT]
        builder.store(count, [0], top := builder.load(count, [0]) - 1)
        return builder.convert(builder.load(tape, [top]), type)

    def _take_buffer(self, like: Value) -> Value:
        taken = [self._take(INT) for _ in like.shape]
        shape = [size if known is None else known for size, known in zip(taken, like.shape, strict=True)]
        buffer = self.builder.alloc(like.element, shape)

        def fill(index: Sequence[Value]) -> None:
            backwards = [size - 1 - i for size, i in zip(shape, index, strict=True)]
            self.builder.store(buffer, backwards, self._take(like.element))

        for_each(shape, fill)
        return buffer

    def on_push(self, op: Op) -> Sequence[Value]:
        for value in reversed(self.all(op.operands)):
            self._put(value)
        return ()

    def on_pop(self, op: Op) -> Sequence[Value]:
        return [self._take_buffer(v) if v.is_buffer else self._take(v.element) for v in op.results]
