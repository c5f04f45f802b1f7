"""The general clean-up: fuse or lower builds, unroll short loops, flatten cheap branches, isolate sums."""

from collections.abc import Sequence

from cobnut.compiler.ir import traits
from cobnut.compiler.ir.analysis import read_by, runs_to_end, work
from cobnut.compiler.ir.nodes import BOOL, Block, Op, Value, constant, identity
from cobnut.compiler.ir.operations import Alloc, Grow, If, Load, Loop, Push
from cobnut.compiler.ir.primitives import ADD, SELECT, SUB, Apply
from cobnut.compiler.passes.fusion import plan_fusion
from cobnut.compiler.passes.rewriter import Rewriter

_ALWAYS_UNROLLED = 4
_UNROLLED_IN_LOOPS = 8  # so that the loop around becomes the one to vectorise
_UNROLLED_OPS = 240
_SPECULATED_WORK, _SPECULATED_IN_LOOPS = 12, 80
_MAX_CAPACITY = 1 << 24


def simplify(function: Block) -> Block:
    return _Simplifier(plan_fusion(function), _capacities(function)).run(function)


def _capacities(function: Block) -> dict[Value, int]:
    """The growable buffers whose greatest length is known, and which can therefore be plain ones."""
    longest: dict[Value, int] = {}
    for op in function.walk():
        if isinstance(op, Alloc) and op.result.is_growable:
            longest[op.result] = op.operands[0].high
        elif isinstance(op, Grow) and op.operands[0] in longest:
            longest[op.operands[0]] = max(longest[op.operands[0]], op.operands[1].high)
        elif isinstance(op, Push):
            longest = {buffer: rows for buffer, rows in longest.items() if buffer not in op.operands}
    yielded = {value for op in function.walk() for value in op.yielded}
    return {
        buffer: rows for buffer, rows in longest.items() if rows <= _MAX_CAPACITY and buffer not in yielded
    }


class _Simplifier(Rewriter):
    def __init__(self, fused: set[Op], capacities: dict[Value, int]) -> None:
        super().__init__()
        self.capacities = capacities
        self.fused = fused
        # Unrolling meets one build several times: each meeting has a token and a block.
        self.instances: dict[Op, tuple[object, Block]] = {}
        self.sizes: dict[Op, int] = {}

    def on_alloc(self, op: Alloc) -> Sequence[Value]:
        if op.result not in self.capacities:
            return super().on_alloc(op)
        shape = [constant(self.capacities[op.result]), *self.all(op.operands[1:])]
        return [self.builder.alloc(op.result.element, shape, zeroed=False)]

    def on_grow(self, op: Op) -> Sequence[Value]:
        return () if op.operands[0] in self.capacities else self.copy(op)

    def on_build(self, op: Op) -> Sequence[Value]:
        if op in self.fused:
            self.instances[op] = object(), self.builder.block
            return [op.result]
        builder, body, sizes = self.builder, op.body, self.all(op.operands)
        buffer = builder.alloc(op.result.element, sizes, zeroed=False)

        def fill(index: list[Value]) -> None:
            if len(index) == len(sizes):
                builder.store(buffer, index, self.inline(body, index)[0])
                return
            trips, copies = sizes[len(index)], 1
            for size in sizes[len(index) + 1 :]:
                copies *= size.high if size.constant is not None and size.high <= _UNROLLED_IN_LOOPS else 1
            if self._should_unroll(trips, body, copies):
                for i in range(trips.high):
                    fill([*index, constant(i)])
                return
            with builder.inside(self.open_loop(body, trips, ())) as loop:
                assert loop.clobbers is not None
                loop.clobbers.add(buffer)
                fill([*index, loop.params[0]])
                loop.yields = [constant(True)]
            builder.location = op.location
            builder.loop(loop, ())

        fill([])
        return [buffer]

    def on_load(self, op: Load) -> Sequence[Value]:
        build, builder = op.operands[0].op, self.builder
        if build is None or build not in self.fused:
            return super().on_load(op)
        index = self.all(op.operands[1:])
        key = (self.instances[build], *map(identity, index))
        if (known := builder.recall(key)) is not None:
            return [known]
        sizes = self.all(build.operands)
        home = builder.block
        if builder.is_in_bounds(index, sizes):
            home = builder.home([*index, *sizes], self.instances[build][1].depth)
        with builder.inside(home):
            element = self.inline(build.body, index)[0]
            builder.remember(key, element)
        builder.location = op.location
        return [element]

    def _size(self, block: Block) -> int:
        """How many operations a copy of the block takes, with the builds fused into it."""
        fused = {buffer.op for op in block.walk() for buffer in read_by(op)} & self.fused
        return sum(1 for _ in block.walk()) + sum(self._fused_size(op) for op in fused if op)

    def _fused_size(self, build: Op) -> int:
        if build not in self.sizes:
            self.sizes[build] = min(self._size(build.body), _UNROLLED_OPS)
        return self.sizes[build]

    def _should_unroll(self, trips: Value, body: Block, copies: int = 1) -> bool:
        in_loop = any(block.repeats for block in self.builder.open)
        if trips.constant is None or trips.constant > (_UNROLLED_IN_LOOPS if in_loop else _ALWAYS_UNROLLED):
            return False
        return trips.constant <= 1 or trips.constant * copies * self._size(body) <= _UNROLLED_OPS

    def on_loop(self, op: Loop) -> Sequence[Value]:
        builder, old = self.builder, op.body
        trips, *carried = self.all(op.operands)
        if trips.high <= 0:
            return [constant(0), *carried]
        if runs_to_end(op) and self._should_unroll(trips, old):
            for i in range(trips.high):
                carried = self.inline(old, [constant(i), *carried])[1:]
            return [trips, *carried]
        # A sum starts from zero and gains one term an iteration, however the source wrote it.
        sums = [k for k in range(len(carried)) if _only_accumulates(old, k + 1)]
        fixed = [k for k in range(len(carried)) if old.yields[k + 1] is old.params[k + 1]]
        unchanged = fixed.copy()
        zeroed = [constant(0, value.element) if k in sums else value for k, value in enumerate(carried)]
        with builder.inside(self.open_loop(old, trips, carried)) as body:
            index, *params = body.params
            go_on, *following = self.inline(
                old, [index, *(zeroed[k] if k in sums or k in fixed else p for k, p in enumerate(params))]
            )
            for k in sums:
                if following[k].constant == 0:
                    unchanged.append(k)
                following[k] = builder.pure(ADD, [params[k], following[k]], params[k].element)
            body.yields = [go_on, *following]
        builder.location = op.location
        count, *results = builder.loop(body, zeroed, op.is_shared)
        results = [zeroed[k] if k in unchanged else value for k, value in enumerate(results)]
        return [count, *(carried[k] + value if k in sums else value for k, value in enumerate(results))]

    def on_if(self, op: If) -> Sequence[Value]:
        condition = self[op.operands[0]]
        if condition.constant is None and all(map(self._may_speculate, op.blocks)):
            then, otherwise = (self.inline(block) for block in op.blocks)
            return [
                self.builder.apply("select", condition, a, b) for a, b in zip(then, otherwise, strict=True)
            ]
        return super().on_if(op)

    def _may_speculate(self, block: Block) -> bool:
        if not all(isinstance(op, Apply) for op in block.ops) or any(v.is_buffer for v in block.yields):
            return False
        # In vector lanes both sides nearly always run anyway, and side by side they can share work.
        in_loop = any(outer.repeats for outer in self.builder.open)
        common = all(op.has(traits.COMMON) or not op.kind.symbol for op in block.find(Apply))
        return work(block) <= (_SPECULATED_IN_LOOPS if in_loop and common else _SPECULATED_WORK)


def _only_accumulates(body: Block, position: int) -> bool:
    """Whether a carried value is only ever added to, so that nothing else depends on it."""
    param = body.params[position]
    if param.type == BOOL:
        return False
    partial_sums = {param}

    def is_additive(block: Block) -> bool:
        for op in block.ops:
            tainted = [operand in partial_sums for operand in op.operands]
            if isinstance(op, Loop) and any(tainted):
                k = tainted.index(True)
                if k == 0 or sum(tainted) > 1 or not _only_accumulates(op.body, k):
                    return False
                partial_sums.add(op.results[k])
            elif (op.kind, *tainted) in _ADDITIVE:
                partial_sums.add(op.result)
            elif any(tainted):
                return False
            if not all(map(is_additive, op.blocks)):
                return False
            for k, yielded in enumerate(zip(*(inner.yields for inner in op.blocks), strict=True)):
                carries = [value in partial_sums for value in yielded]
                if isinstance(op, If) and all(carries):
                    partial_sums.add(op.results[k])
                elif any(carries):
                    return False
        return True

    if not is_additive(body):
        return False
    return [k for k, value in enumerate(body.yields) if value in partial_sums] == [position]


_ADDITIVE: set[tuple[object, ...]] = {
    (ADD, True, False),
    (ADD, False, True),
    (SUB, True, False),
    (SELECT, False, True, True),
}
