"""Small buffers that are only indexed by constants become plain values."""

from collections.abc import Sequence

from cobnut.compiler.ir.nodes import Block, Op, Value, constant, static_size
from cobnut.compiler.ir.operations import Access, AddAt, Alloc, Custom, If, Load, Loop, NativeCallback, Store
from cobnut.compiler.passes.rewriter import Rewriter

_MAX_CELLS = 64

Cell = tuple[Value, tuple[int | None, ...]]


def promotable(function: Block) -> set[Value]:
    small, escaped = set(), set(function.yields)
    for op in function.walk():
        size = static_size(op.result) if isinstance(op, Alloc) else None
        if size is not None and size <= _MAX_CELLS:
            small.add(op.result)
        if not isinstance(op, Access) or None in _cell(op)[1]:
            escaped.update(op.operands)
        for block in op.blocks:
            escaped.update(block.yields)
            if isinstance(op, (Custom, NativeCallback)):
                escaped.update(operand for inner in block.walk() for operand in inner.operands)
    return small - escaped


def promote(function: Block, buffers: set[Value]) -> Block:
    return _Promoter(buffers).run(function)


def _cell(op: Op) -> Cell:
    buffer = op.operands[0]
    return buffer, tuple(i.integer for i in op.operands[1 : 1 + len(buffer.shape)])


class _Promoter(Rewriter):
    def __init__(self, buffers: set[Value]) -> None:
        super().__init__()
        self.buffers = buffers
        self.contents: dict[Cell, Value] = {}

    def _read(self, cell: Cell) -> Value:
        return self.contents.get(cell) or constant(0, cell[0].element)

    def _written(self, op: Op) -> list[Cell]:
        cells = {}
        for block in op.blocks:
            for inner in block.walk():
                if isinstance(inner, (Store, AddAt)) and inner.operands[0] in self.buffers:
                    cells[_cell(inner)] = block.defines(inner.operands[0])
        return [cell for cell, is_local in cells.items() if not is_local]

    def on_alloc(self, op: Alloc) -> Sequence[Value]:
        return op.results if op.result in self.buffers else super().on_alloc(op)

    def on_load(self, op: Load) -> Sequence[Value]:
        return [self._read(_cell(op))] if op.operands[0] in self.buffers else super().on_load(op)

    def on_store(self, op: Op) -> Sequence[Value]:
        if op.operands[0] not in self.buffers:
            return super().on_store(op)
        self.contents[_cell(op)] = self[op.operands[-1]]
        return ()

    def on_add_at(self, op: Op) -> Sequence[Value]:
        if op.operands[0] not in self.buffers:
            return super().on_add_at(op)
        self.contents[_cell(op)] = self._read(_cell(op)) + self[op.operands[-1]]
        return ()

    def on_if(self, op: If) -> Sequence[Value]:
        results = super().on_if(op)
        self.contents.update(zip(self._written(op), results[len(op.results) :], strict=True))
        return results[: len(op.results)]

    def branch_body(self, block: Block) -> list[Value]:
        assert block.owner is not None
        before = dict(self.contents)
        yields = [*self.inline(block), *map(self._read, self._written(block.owner))]
        self.contents = before
        return yields

    def on_loop(self, op: Loop) -> Sequence[Value]:
        cells, own = self._written(op), len(op.results)
        trips, *initial = [*self.all(op.operands), *map(self._read, cells)]
        with self.builder.inside(self.open_loop(op.body, trips, initial)) as body:
            self.contents.update(zip(cells, body.params[own:], strict=True))
            body.yields = [*self.inline(op.body, body.params[:own]), *map(self._read, cells)]
        self.builder.location = op.location
        results = self.builder.loop(body, initial, op.is_shared)
        self.contents.update(zip(cells, results[own:], strict=True))
        return results[:own]
