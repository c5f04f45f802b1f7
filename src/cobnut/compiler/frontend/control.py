"""Run-time branches and loops around code that changes Python variables."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.state.guards import HANDLER, LEAVING, Handler
from cobnut.compiler.frontend.state.loans import CHANGES
from cobnut.compiler.frontend.state.objects import UNUSED, Journal, Place, Storage, objects, peek
from cobnut.compiler.frontend.state.signals import Leaves, NeedsStatic, PathEnds, Raised, Retrace, Unknowable
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values.arrays import NUMBERS, Array, wrap
from cobnut.compiler.frontend.values.merging import (
    SPENT,
    Carrier,
    Conflict,
    Form,
    Leaf,
    LeftOver,
    form_of,
    transfer,
)
from cobnut.compiler.ir import integers
from cobnut.compiler.ir.emit import static
from cobnut.compiler.ir.nodes import BOOL, FLOAT, INT, Block, Failure, Value, as_value, constant, identity

_MAX_ATTEMPTS = 200


Side = tuple[bool, Any, Journal]  # whether it can finish, its value, and what it assigns


class Stretch:
    """One side of a branch, or the body of a loop or a `try`, which an exception may leave at any point.

    Each such point opens a branch, in which the rest of the stretch is traced. They are closed at its end,
    and `Tracer.unwinding` then says whether the exception happened.
    """

    def __init__(self) -> None:
        self.block = tracer().block
        self.exits: list[tuple[Value, Any, Block, Journal, ExitStack]] = []

    def attempt(self, action: Callable[[], object], passes_on_raised: bool = False) -> tuple[bool, Any]:
        """Whether the action can finish or leave for a handler, and its value."""
        builder = tracer()
        outer, builder.stretch = builder.stretch, self
        try:
            return self._close(*self._outcome(action, passes_on_raised))
        finally:
            builder.stretch = outer
            while self.exits:  # tracing was given up
                self.exits.pop()[-1].close()

    def _outcome(self, action: Callable[[], object], passes_on_raised: bool) -> tuple[bool, Any]:
        try:
            try:
                return True, action()
            except Raised as raised:
                if passes_on_raised and not self.exits:
                    raise
                _emit(raised)
        except Leaves:
            return True, UNUSED
        except PathEnds:
            pass
        return False, UNUSED

    def leave_unless(self, condition: object, handler: Handler) -> None:
        builder, holds = tracer(), as_value(condition)
        if holds.constant is not True and builder.recall(("check", holds)) is None:
            for guard in builder.guards:
                if guard.handlers[-1].number >= handler.number:
                    guard.targets.add(handler.number)
            self.leave_if(~holds, handler.number)
            builder.remember(("check", holds), holds)

    def leave_if(self, condition: object, handler: object) -> None:
        builder, leaves = tracer(), static(condition)
        if leaves is False:
            return
        if builder.block is not self.block:
            raise CompileError(
                "A handler would catch an error from inside this call, where compiled code cannot leave.",
                "Test for the problem with `if` before the call, or have the handler `return -np.inf`.",
            )
        if leaves is True:
            _set_unwinding(True, handler)
            raise Leaves
        stays, context, self.block = ~leaves, ExitStack(), Block(self.block)
        journal = context.enter_context(objects().tentatively(self.block))
        self.exits.append((stays, handler, self.block, journal, context))
        _set_unwinding(False, UNUSED)

    def _close(self, finishes: bool, value: object) -> tuple[bool, Any]:
        builder = tracer()
        while self.exits:
            stays, handler, rest, journal, context = self.exits.pop()
            context.close()
            with objects().tentatively(aside := Block(builder.block)) as left:
                _set_unwinding(True, handler)
            value = _merge(stays, (rest, aside), [(finishes, value, journal), (True, UNUSED, left)])
            finishes = True
        return finishes, value


def _emit(raised: Raised) -> None:
    builder, error = tracer(), raised.exception
    text = error.args[0] if isinstance(error, KeyError) and error.args else error
    message = str(text).replace("{", "{{").replace("}", "}}")
    with builder.guarded_by(() if isinstance(error, CompileError) else builder.guards):
        builder.check(False, Failure(type(error), message, raised.location))


def _set_unwinding(leaving: bool, handler: object) -> None:
    builder = tracer()
    for key, value in (LEAVING, leaving), (HANDLER, handler):
        if builder.unwinding[key] is not value:
            objects().assign(builder.unwinding, key, value)


def pass_on_exception() -> None:
    """After a branch or a loop, go on leaving if an exception has left it."""
    builder = tracer()
    if builder.stretch and builder.guards:
        builder.stretch.leave_if(builder.unwinding[LEAVING], builder.unwinding[HANDLER])


def fork(condition: Value, then: Callable[[], object], otherwise: Callable[[], object]) -> Any:
    """Trace both sides of a branch, and merge their values and all that they assign."""
    builder = tracer()
    blocks = Block(builder.block), Block(builder.block)
    sides: list[Side] = []
    for block, action in zip(blocks, (then, otherwise), strict=True):
        with objects().tentatively(block) as journal:
            sides.append((*Stretch().attempt(action), journal))
        if not sides[0][0]:  # the first side never comes back, so the second needs no branch around it
            builder.branch(condition, *blocks)
            return otherwise()
    value = _merge(condition, blocks, sides)
    pass_on_exception()
    return value


def _at_end(side: Side, container: object, key: object) -> Any:
    builder, (finishes, _, journal) = tracer(), side
    leaves = static(journal.get((id(builder.unwinding), LEAVING), (None, False))[1]) is True
    if not finishes or (leaves and not any(guard.needs(container, key) for guard in builder.guards)):
        return UNUSED
    return journal[id(container), key][1] if (id(container), key) in journal else peek(container, key)


def _merge(condition: Value, blocks: tuple[Block, Block], sides: Sequence[Side]) -> Any:
    builder = tracer()
    places = {
        place: container
        for finishes, _, journal in sides
        if finishes
        for place, (container, _) in journal.items()
    }
    columns = [[value for _, value, _ in sides]]
    columns += [[_at_end(side, container, key) for side in sides] for (_, key), container in places.items()]
    carriers = [Carrier(form_of(column)) for column in columns]
    targets = [array for carrier in carriers for array in carrier.arrays]
    mirrored = []
    for side, block in enumerate(blocks):
        with builder.inside(block):
            block.yields, sources = _all_parts(carriers, [column[side] for column in columns])
            mirrored += transfer(targets, sources)
    for target, source in mirrored:
        target.storage.pair_with(source)
    results = iter(_close_branch(condition, blocks))
    value, *merged = [carrier.value(results) for carrier in carriers]
    for (place, container), new in zip(places.items(), merged, strict=True):
        objects().assign(container, place[1], new)
    return value


def _close_branch(condition: Value, blocks: tuple[Block, Block]) -> list[Value]:
    """Values that are equal on both sides stay one value, so that flags set together are seen to agree."""
    sides = [
        [constant(truth) if value is condition else value for value in block.yields]
        for block, truth in zip(blocks, (True, False), strict=True)
    ]
    keys = [(identity(a), identity(b)) for a, b in zip(*sides, strict=True)]
    first = {key: keys.index(key) for key in keys}
    for block, values in zip(blocks, sides, strict=True):
        block.yields = [values[position] for position in first.values()]
    results = dict(zip(first, tracer().branch(condition, *blocks), strict=True))
    return [results[key] for key in keys]


def _all_parts(carriers: Sequence[Carrier], values: Sequence[object]) -> tuple[list[Value], list[Any]]:
    parts = [carrier.parts(value) for carrier, value in zip(carriers, values, strict=True)]
    return [s for scalars, _ in parts for s in scalars], [a for _, arrays in parts for a in arrays]


class _LoopVariable:
    """A place that a loop changes, with every value that it has been seen to hold."""

    def __init__(self, container: object, key: object, seen: Sequence[object] = ()) -> None:
        self.container, self.key = container, key
        self.initial = peek(container, key)
        self.seen = [self.initial, *seen]
        self.step: int | None = None  # of a counter, whose value is then a formula in the index
        self.form: Form = form_of(self.seen)
        self.grows = False  # one turn surely makes a number an array of one element

    def admit(self, value: object) -> bool:
        """Widen the form to fit the value, and say whether it already did."""
        is_number = isinstance(self.form, Leaf) and self.form.shape is None
        self.grows |= is_number and type(value) is Array and not value.may_be_number
        if is_number and isinstance(value, NUMBERS):
            self.seen.append(Value(as_value(value).type))  # only the type matters
        else:
            self.seen.append(value)
        before, self.form = self.form, form_of(self.seen)
        return bool(before.key() == self.form.key())


class TracedLoop:
    """Traces a body until it has found all that changes from one iteration to the next.

    `needed(container, key)` says whether a place is read after an iteration, and `numbers` are the
    places to try as carried numbers from the start, each with an example of its later values.
    """

    def __init__(
        self,
        needed: Callable[[Any, Any], bool] = lambda container, key: True,
        numbers: Sequence[tuple[object, object, str]] = (),
    ) -> None:
        self.needed = needed
        self.variables: dict[Place, _LoopVariable] = {
            (id(container), key): _LoopVariable(container, key, [Value(type)])
            for container, key, type in numbers
        }
        self.outer_twins: dict[int, set[Storage]] = {}  # by the position of a carried array
        self.targets: list[Array] = []  # the carried arrays of the latest attempt
        self.shared: list[tuple[int, int]] = []

    def floats(self) -> set[Any]:
        return {v.key for v in self.variables.values() if v.form.key() == (FLOAT, None)}

    def run(self, trips: object, body: Callable[[Value], object]) -> Value:
        """`body(index)` gives whether to go on. The result is the number of iterations."""
        builder = tracer()
        for _ in range(_MAX_ATTEMPTS):
            block = builder.indexed_block([as_value(trips)])
            already_stale = len(objects().made_stale)
            try:
                if (count := self._try(block, body)) is not None:
                    pass_on_exception()
                    return count
            except Retrace as signal:
                if signal.block is not block:
                    raise
            except NeedsStatic:
                self._forget(already_stale)
                raise
            self._forget(already_stale)
        raise NeedsStatic("The values that this loop carries keep changing their types or shapes.")

    def _forget(self, already_stale: int) -> None:
        for target in self.targets:
            target.storage.unpair()
        while len(objects().made_stale) > already_stale:
            objects().made_stale.pop().stale = False

    def _try(self, block: Block, body: Callable[[Value], object]) -> Value | None:
        builder, index = tracer(), block.params[0]
        carried = [variable for variable in self.variables.values() if variable.step is None]
        counters = [variable for variable in self.variables.values() if variable.step is not None]
        carriers = [Carrier(variable.form) for variable in carried]
        targets = self.targets = [array for carrier in carriers for array in carrier.arrays]
        initial, sources = _all_parts(carriers, [variable.initial for variable in carried])
        at_start = transfer(targets, sources)
        self._pair(targets, at_start)
        params = [block.add_param(value.type) for value in initial]
        already_stale, outer_reads, objects().twins_read = (
            len(objects().made_stale),
            objects().twins_read,
            set(),
        )
        with objects().tentatively(block) as journal:
            scalars = iter(params)
            starts = [carrier.value(scalars) for carrier in carriers] + [
                v.initial + v.step * index for v in counters
            ]
            for variable, start in zip(carried + counters, starts, strict=True):
                objects().assign(variable.container, variable.key, start)
            finishes, go_on = _turn(lambda: body(index))
        reads, objects().twins_read = objects().twins_read, outer_reads | objects().twins_read
        ends = [journal[id(v.container), v.key][1] if finishes else UNUSED for v in carried]
        if finishes and not self._is_settled(journal, carried, starts, ends, go_on):
            return None
        with builder.inside(block):
            following, sources = _all_parts(carriers, ends)
            block.yields = [builder.convert(go_on if finishes else False, BOOL), *following]
            at_end = transfer(targets, sources)
        if self._learn_twins(block, targets, at_end):
            return None
        reads -= {target.storage for target, source in at_end if source is not target.storage}  # filled anew
        for storage in objects().made_stale[already_stale:]:
            if storage in reads and (storage.buffer is None or not block.defines(storage.buffer)):
                storage.before_read()  # the next iteration would read it
        count, *results = builder.loop(block, initial)
        for place, (container, _) in journal.items():
            if place not in self.variables and not self.needed(container, place[1]):
                objects().assign(container, place[1], UNUSED)
        self._leave(carried, carriers, results, at_end + (at_start if block.trips[index].low <= 0 else []))
        for variable, end in zip(carried, ends, strict=True):
            last = peek(variable.container, variable.key)
            if type(end) is Array and type(last) is Array and block.trips[index].low > 0:
                last.may_be_number = end.may_be_number and not variable.grows
        for variable in counters:
            objects().assign(variable.container, variable.key, variable.initial + variable.step * count)
        return count

    def _is_settled(
        self,
        journal: Journal,
        carried: list[_LoopVariable],
        starts: list[Any],
        ends: list[Any],
        go_on: object,
    ) -> bool:
        settled = True
        for place, (container, value) in journal.items():
            if place not in self.variables and self.needed(container, place[1]):
                variable = _LoopVariable(container, place[1], [value])
                if variable.form.key() is not Form or variable.form.value is not variable.initial:
                    self.variables[place], settled = variable, False
        for variable in self.variables.values():
            if variable.step is not None:  # a guess that a later discovery can overturn
                start = starts[
                    len(carried) + [v for v in self.variables.values() if v.step is not None].index(variable)
                ]
                if _increment(start, journal[id(variable.container), variable.key][1]) != variable.step:
                    variable.step, variable.form = None, form_of([variable.initial, Value(INT)])
                    return False
        settled &= all([variable.admit(end) for variable, end in zip(carried, ends, strict=True)])  # noqa: C419
        for variable, start, end in zip(carried, starts, ends, strict=False):
            if settled and variable.form.key() == (INT, None) and isinstance(variable.initial, NUMBERS):
                variable.step = _increment(start, end)
        return settled and all(variable.step is None for variable in carried)

    def _pair(self, targets: list[Array], at_start: list[tuple[Array, Storage]]) -> None:
        for target, source in at_start:
            target.storage.pair_with(source)
        for position, twins in self.outer_twins.items():
            for twin in twins if position < len(targets) else ():
                targets[position].storage.pair_with(twin)
        for a, b in self.shared:
            targets[a].storage.pair_with(targets[b].storage)

    def _learn_twins(self, block: Block, targets: list[Array], at_end: list[tuple[Array, Storage]]) -> bool:
        """Note which carried arrays will share memory in the next iteration. Says whether any is news."""
        before = len(self.shared), sum(map(len, self.outer_twins.values()))
        own = {target.storage for target in targets}
        for target, source in at_end:
            position = targets.index(target)
            for storage in {source, *source.twins} - own if source not in own else ():
                if (
                    storage.buffer is not None
                    and not storage.is_data
                    and tracer().is_open(storage.buffer.block)
                ):
                    self.outer_twins.setdefault(position, set()).add(storage)
            for other, other_source in at_end:
                pair = position, targets.index(other)
                if pair[0] < pair[1] and other_source is source and pair not in self.shared:
                    self.shared.append(pair)
        return before != (len(self.shared), sum(map(len, self.outer_twins.values())))

    def _leave(
        self,
        carried: list[_LoopVariable],
        carriers: list[Carrier],
        results: list[Value],
        mirrored: list[tuple[Array, Storage]],
    ) -> None:
        """After the loop, its arrays are twins only of what the last iteration left in them."""
        after = {array: wrap(array.buffer) for carrier in carriers for array in carrier.arrays}
        inside = {array.storage for array in after}
        for target, source in mirrored:
            for twin in {source, *source.twins} - inside:
                after[target].storage.pair_with(twin)
        for a, b in self.shared:
            list(after.values())[a].storage.pair_with(list(after.values())[b].storage)
        scalars = iter(results)
        for variable, carrier in zip(carried, carriers, strict=True):
            carrier.arrays = [after[array] for array in carrier.arrays]
            objects().assign(variable.container, variable.key, carrier.value(scalars))


def _turn(body: Callable[[], object]) -> tuple[bool, Any]:
    """Whether one turn of a loop can finish, and whether the loop then goes on."""
    builder = tracer()
    _set_unwinding(False, UNUSED)
    finishes, go_on = Stretch().attempt(body)
    stays = ~as_value(builder.unwinding[LEAVING])
    return finishes, go_on is not UNUSED and builder.convert(go_on, BOOL) & stays


def _increment(start: object, end: object) -> int | None:
    if not isinstance(end, NUMBERS) or as_value(end).type != INT:
        return None
    terms, step = integers.combine(integers.affine(as_value(end)), integers.affine(as_value(start)), -1)
    return None if terms else step


def readable(value: object, name: str) -> Any:
    """Refuse a value that control flow could not merge."""
    if value is SPENT:
        raise CompileError(
            f"{name} is an iterator, which can be used only once.",
            "Make a `list` of it, and loop over or index that.",
        )
    if isinstance(value, LeftOver):
        cause = value.cause or CompileError(
            CHANGES, "Set it before it is read, on every path, or use a local variable."
        )
        refusal = Unknowable(cause.reason, cause.instead, cause.location)
        refusal.found = value
        raise refusal
    if isinstance(value, Conflict):
        raise NeedsStatic(
            f"Depending on a run-time branch or loop, {name} is {value.reason}.",
            "Give it one type and shape on every path. To collect values, append to a list or fill an array.",
        )
    return value
