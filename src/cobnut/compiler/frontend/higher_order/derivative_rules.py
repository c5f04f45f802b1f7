"""Functions whose derivatives are given by rules, rather than found from their code."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from cobnut.compiler.autodiff.activity import NotDifferentiable
from cobnut.compiler.frontend.calling import calls
from cobnut.compiler.frontend.control import Stretch
from cobnut.compiler.frontend.state.guards import HANDLER, LEAVING, Guard
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.tracer import Tracer, tracer
from cobnut.compiler.frontend.trace import trace
from cobnut.compiler.frontend.values import arrays, broadcasting
from cobnut.compiler.frontend.values.arrays import as_array, wrap
from cobnut.compiler.ir.builder import current
from cobnut.compiler.ir.emit import copy_elements, select, static, without_gradient
from cobnut.compiler.ir.nodes import FLOAT, Block, Value
from cobnut.compiler.ir.operations import Custom
from cobnut.compiler.passes.rewriter import Rewriter


class Rule:
    """The `Derivatives` of a `Custom`. The rules are in the compiled subset, and capture data at most.

    `forward(inputs, outputs, tangents)` gives a tangent for each output, and
    `reverse(inputs, outputs, cotangents)` a cotangent, or None, for each input. With `has_blind_spots`,
    `reverse` is wrong at some isolated points without being able to tell, and `forward` rejects those.
    """

    def __init__(
        self,
        n_inputs: int,
        forward: Callable[..., object] | None,
        reverse: Callable[..., object] | None,
        has_blind_spots: bool = False,
    ) -> None:
        self.n_inputs, self.forward, self.reverse = n_inputs, forward, reverse
        self.has_blind_spots = has_blind_spots

    def _apply(
        self, rule: Callable[..., object], buffers: Sequence[Value], seeds: Sequence[Value | None]
    ) -> list[Any]:
        split, location = self.n_inputs, current().location
        models = buffers[:split] if rule is self.forward else buffers[split:]
        seeds = [
            seed or current().alloc(FLOAT, current().shape(like))
            for seed, like in zip(seeds, models, strict=True)
        ]
        present: list[bool] = []

        def body(builder: Tracer) -> None:
            builder.location = location
            given = tuple(wrap(builder.root.add_param(buffer.type)) for buffer in (*buffers, *seeds))
            results = calls.call(rule, given[:split], given[split : len(buffers)], given[len(buffers) :])
            present[:] = [result is not None for result in results]
            builder.root.yields = [arrays.copy(as_array(r), FLOAT).buffer for r in results if r is not None]

        made = iter(Rewriter().inline(trace(body).root, [*buffers, *seeds]))
        return [next(made) if is_present else None for is_present in present]

    def push_forward(self, buffers: Sequence[Value], tangents: Sequence[Value | None]) -> list[Value]:
        """Emit the tangents of the outputs, given all operands and the tangents of the inputs."""
        if self.forward is None:
            raise NotDifferentiable("This call has no forward derivative.", location=current().location)
        return self._apply(self.forward, buffers, tangents)

    def pull_back(self, buffers: Sequence[Value], adjoints: Sequence[Value | None]) -> None:
        """Add to the adjoints of the inputs, given all operands and all their adjoints."""
        if self.reverse is None:
            raise NotDifferentiable("This call has no reverse derivative.", location=current().location)
        terms = self._apply(self.reverse, buffers, adjoints[self.n_inputs :])
        for adjoint, term in zip(adjoints, terms, strict=False):
            if adjoint is not None and term is not None:
                copy_elements(term, adjoint, adding=True)


def with_rules(
    fill: Callable[..., object],
    inputs: Sequence[object],
    shapes: Sequence[arrays.Shape],
    reverse: Callable[..., object] | None,
    forward: Callable[..., object] | None = None,
    has_blind_spots: bool = False,
) -> tuple[Any, ...]:
    """Trace `fill(inputs, outputs)`, which writes zeroed float arrays of the given shapes, and give those.

    Nothing can leave such an operation half-way. So where a handler would carry on after its error, it runs
    twice: first without derivatives, only to report whether it fails, and then for its results.
    """
    builder, reporting = tracer(), _Reporting(fill)
    handlers = [handler for guard in builder.guards for handler in guard.handlers]

    def dry_run() -> Any:
        held = [broadcasting.map_elements(without_gradient, as_array(value)) for value in inputs]
        return _custom(reporting, held, [*shapes, ()], Rule(len(inputs), None, None))[-1]

    if not all(handler.rejects for handler in handlers):
        with objects().tentatively(Block(builder.block)):  # thrown away: most operations raise nothing
            dry_run()
    if reporting.can_leave:
        assert builder.stretch
        number = dry_run()
        builder.stretch.leave_if(number > 0, number)
    rejecting = [handler._replace(rejects=True) for handler in handlers]  # those errors can no longer happen
    with builder.guarded_by([Guard(rejecting, {}, ())] if rejecting else ()):
        return _custom(fill, inputs, shapes, Rule(len(inputs), forward, reverse, has_blind_spots))


def _custom(
    fill: Callable[..., object], inputs: Iterable[object], shapes: Iterable[arrays.Shape], rule: Rule
) -> tuple[Any, ...]:
    builder = tracer()
    given = [a if a.known is not None and a.contiguous else arrays.copy(a) for a in map(as_array, inputs)]
    outputs = [arrays.empty(FLOAT, shape) for shape in shapes]
    with objects().tentatively(block := Block(builder.block)):
        calls.call(fill, tuple(given), tuple(outputs))
    builder.emit(Custom([array.buffer for array in (*given, *outputs)], block, rule))
    return tuple(arrays.build_or_scalar(output.shape, output.at) for output in outputs)


class _Reporting(calls.Traceable):
    """`fill`, with one more output: the number of the handler that it leaves for, or 0."""

    def __init__(self, fill: Callable[..., object]) -> None:
        self.fill, self.can_leave = fill, False

    def __call__(self, inputs: Any, outputs: Any) -> None:
        unwinding = tracer().unwinding
        Stretch().attempt(lambda: calls.call(self.fill, inputs, outputs[:-1]))
        self.can_leave = static(unwinding[LEAVING]) is not False
        if self.can_leave:
            outputs[-1].put((), select(unwinding[LEAVING], unwinding[HANDLER], 0))
