"""Writing LLVM's text form: names, types, constants, blocks and vectors."""

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT

POINTER, SINGLE = "pointer", "single"
_TYPES = {FLOAT: "double", INT: "i64", BOOL: "i1", POINTER: "ptr", SINGLE: "float"}
_SUFFIXES = {"double": "f64", "float": "f32", "ptr": "p0"}


def llvm_type(type: str, width: int = 1) -> str:
    name = _TYPES.get(type, type)
    return name if width == 1 else f"<{width} x {name}>"


def suffix(type: str, width: int = 1) -> str:
    """How a type is spelled in the name of an intrinsic."""
    name = _SUFFIXES.get(llvm_type(type), llvm_type(type))
    return name if width == 1 else f"v{width}{name}"


class Operand(NamedTuple):
    """An LLVM value. A scalar with a stride stands for the lanes `value + stride * lane`."""

    text: str
    type: str
    width: int = 1
    stride: int = 0

    def __str__(self) -> str:
        return f"{llvm_type(self.type, self.width)} {self.text}"

    @property
    def varies(self) -> bool:
        return self.width > 1 or self.stride != 0


def literal(number: float, type: str = INT) -> Operand:
    if type == FLOAT:
        return Operand("0x" + struct.pack(">d", number).hex(), FLOAT)
    return Operand(str(int(number)) if type == INT else str(bool(number)).lower(), type)


def lane_numbers(numbers: Sequence[int], type: str = INT) -> Operand:
    return Operand(f"<{', '.join(f'{llvm_type(type)} {n}' for n in numbers)}>", type, len(numbers))


class Assembler:
    """The body of one LLVM function."""

    def __init__(self, declarations: dict[str, str]) -> None:
        self.declarations = declarations
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.label = "start"
        self._count = 0

    def fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, type: str, width: int, instruction: str) -> Operand:
        name = self.fresh()
        self.lines.append(f"{name} = {instruction}")
        return Operand(name, type, width)

    def once(self, type: str, instruction: str) -> Operand:
        """Like `let`, but at the top of the function."""
        name = self.fresh()
        self.prologue.append(f"{name} = {instruction}")
        return Operand(name, type)

    def binary(self, instruction: str, a: Operand, b: Operand | int) -> Operand:
        second = self.widen(literal(b), a.width) if isinstance(b, int) else b
        return self.let(
            BOOL if "cmp " in instruction else a.type, a.width, f"{instruction} {a}, {second.text}"
        )

    def select(self, condition: Operand, a: Operand, b: Operand) -> Operand:
        return self.let(a.type, a.width, f"select {condition}, {a}, {b}")

    def cast(self, instruction: str, value: Operand, type: str) -> Operand:
        return self.let(type, value.width, f"{instruction} {value} to {llvm_type(type, value.width)}")

    def call(self, type: str, width: int, name: str, *arguments: Operand) -> Operand:
        returns = llvm_type(type, width)
        if name not in self.declarations:
            types = ", ".join(llvm_type(a.type, a.width) for a in arguments)
            self.declarations[name] = f'declare {returns} @"{name}"({types}) nounwind'
        instruction = f'call {returns} @"{name}"({", ".join(map(str, arguments))})'
        if type == "void":
            self.do(instruction)
            return Operand("", type)
        return self.let(type, width, instruction)

    def offset(self, pointer: Operand, index: Operand | int, type: str = INT) -> Operand:
        at = literal(index) if isinstance(index, int) else index
        return self.let(POINTER, at.width, f"getelementptr {llvm_type(type)}, {pointer}, {at}")

    def load(self, pointer: Operand, type: str, width: int = 1) -> Operand:
        return self.let(type, width, f"load {llvm_type(type, width)}, {pointer}, align 1")

    def store(self, pointer: Operand, value: Operand) -> None:
        self.do(f"store {value}, {pointer}, align 1")

    # Vectors

    def widen(self, value: Operand, width: int) -> Operand:
        if value.width == width:
            return value
        if not value.text.startswith("%") and not value.stride:
            return Operand(f"splat ({value})", value.type, width)
        vector = llvm_type(value.type, width)
        first = self.let(value.type, width, f"insertelement {vector} poison, {value}, i32 0")
        spread = self.shuffle(first, [0] * width)
        if value.stride:
            return self.binary("add", spread, lane_numbers([value.stride * lane for lane in range(width)]))
        return spread

    def shuffle(self, vector: Operand, lanes: Sequence[int]) -> Operand:
        if len(lanes) == 1:
            return self.lane(vector, literal(lanes[0]))
        other = Operand("poison", vector.type, vector.width)
        return self.let(
            vector.type, len(lanes), f"shufflevector {vector}, {other}, {lane_numbers(lanes, 'i32')}"
        )

    def lane(self, vector: Operand, number: Operand) -> Operand:
        return self.let(vector.type, 1, f"extractelement {vector}, {number}")

    def any_lane(self, mask: Operand) -> Operand:
        if mask.width == 1:
            return mask
        bits = self.let(f"i{mask.width}", 1, f"bitcast {mask} to i{mask.width}")
        return self.let(BOOL, 1, f"icmp ne {bits}, 0")

    # Control flow

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def fork(self, condition: Operand, then: str, otherwise: str, rare: bool = False) -> None:
        self.do(f"br {condition}, label %{then}, label %{otherwise}{', !prof !0' if rare else ''}")

    def phi(self, *sources: tuple[Operand, str]) -> Operand:
        model = sources[0][0]
        pairs = ", ".join(f"[{value.text}, %{label}]" for value, label in sources)
        return self.let(model.type, model.width, f"phi {llvm_type(model.type, model.width)} {pairs}")

    @contextmanager
    def only_if(self, condition: Operand, rare: bool = False) -> Iterator[None]:
        then, after = self.fresh("b"), self.fresh("b")
        self.fork(condition, then, after, rare)
        self.begin(then)
        yield
        self.jump(after)
        self.begin(after)

    def either(
        self,
        condition: Operand,
        then: Callable[[], Sequence[Operand]],
        otherwise: Callable[[], Sequence[Operand]],
        rare: bool = False,
    ) -> list[Operand]:
        labels, after, sides = (self.fresh("b"), self.fresh("b")), self.fresh("b"), []
        self.fork(condition, *labels, rare)
        for label, side in zip(labels, (then, otherwise), strict=True):
            self.begin(label)
            sides.append([(value, self.label) for value in [*side()]])
            self.jump(after)
        self.begin(after)
        return [self.phi(*pair) for pair in zip(*sides, strict=True)]

    def repeat(
        self,
        enter: Operand,
        initial: Sequence[Operand],
        body: Callable[[list[Operand]], tuple[Operand, Sequence[Operand]]],
    ) -> list[Operand]:
        """If `enter`, run `again, state = body(state)` until `again` is false. Gives the last state."""
        before, top, after = self.label, self.fresh("b"), self.fresh("b")
        self.fork(enter, top, after)
        self.begin(top)
        position = len(self.lines)
        state = [Operand(self.fresh(), value.type, value.width) for value in initial]
        self.lines += [""] * len(state)
        again, following = body(state)
        last = self.label
        for k, (now, first, then) in enumerate(zip(state, initial, following, strict=True)):
            pairs = f"[{first.text}, %{before}], [{then.text}, %{last}]"
            self.lines[position + k] = f"{now.text} = phi {llvm_type(now.type, now.width)} {pairs}"
        self.fork(again, top, after)
        self.begin(after)
        return [
            self.phi((first, before), (then, last)) for first, then in zip(initial, following, strict=True)
        ]

    def count_to(self, end: Operand, action: Callable[[Operand], object]) -> None:
        def step(state: list[Operand]) -> tuple[Operand, list[Operand]]:
            action(state[0])
            following = self.binary("add", state[0], 1)
            return self.binary("icmp slt", following, end), [following]

        self.repeat(self.binary("icmp sgt", end, 0), [literal(0)], step)

    def definition(self, name: str, parameters: Sequence[Operand]) -> str:
        header = f"define i64 @{name}({', '.join(map(str, parameters))}) #0 {{"
        return "\n".join([header, "start:", *self.prologue, *self.lines, "}"])
