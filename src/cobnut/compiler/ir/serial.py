"""IR as plain nested lists, which pickle without deep recursion."""

from collections.abc import Iterable
from typing import Any

from cobnut.compiler.ir.nodes import Block, Value

_FACTS = ("type", "constant", "array", "read_only", "low", "high")


class Portable:
    """Holds a function, and pickles it."""

    def __init__(self, function: Block) -> None:
        self.function = function

    def __getstate__(self) -> object:
        numbers: dict[Value, int] = {}

        def refer(values: Iterable[Value]) -> list[int]:
            return [numbers.setdefault(value, len(numbers)) for value in values]

        def write(block: Block) -> object:
            trips = refer(block.trips), refer(block.trips.values())
            ops = [
                (
                    type(op),
                    vars(op),
                    refer(op.operands),
                    [*map(write, op.blocks)],
                    op.location,
                    refer(op.results),
                )
                for op in block.ops
            ]
            return block.repeats, refer(block.params), trips, ops, refer(block.yields)

        root = write(self.function)
        forms = [
            value.affine and (refer(value.affine[0]), [*value.affine[0].values()], value.affine[1])
            for value in [*numbers]
        ]
        return root, [[getattr(value, fact) for fact in _FACTS] for value in numbers], forms

    def __setstate__(self, state: Any) -> None:
        root, facts, forms = state
        values = [Value("") for _ in facts]
        for value, known in zip(values, facts, strict=True):
            for fact, stored in zip(_FACTS, known, strict=True):
                setattr(value, fact, stored)

        def refer(numbers: list[int]) -> list[Value]:
            return [values[number] for number in numbers]

        def read(stored: Any, parent: Block | None) -> Block:
            repeats, params, trips, ops, yields = stored
            block = Block(parent, repeats)
            block.params, block.yields = refer(params), refer(yields)
            block.trips = dict(zip(*map(refer, trips), strict=True))
            for param in block.params:
                param.block = block
            for kind, attributes, operands, inner, location, results in ops:
                op = kind.with_attributes(attributes, refer(operands), [read(b, block) for b in inner])
                block.append(op, location)
                op.results = refer(results)
                for result in op.results:
                    result.block, result.op = block, op
            return block

        for value, form in zip(values, forms, strict=False):
            value.affine = form and (dict(zip(refer(form[0]), form[1], strict=True)), form[2])
        self.function = read(root, None)
