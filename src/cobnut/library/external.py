"""The compiled meaning of a call wrapped in `cn.external`."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from cobnut.compiler.errors import CompileError, FailureKind
from cobnut.compiler.frontend.calling import calls, effects, subscripts
from cobnut.compiler.frontend.registry import overload, substitute_method
from cobnut.compiler.frontend.state.guards import Handler
from cobnut.compiler.frontend.state.objects import objects
from cobnut.compiler.frontend.state.tracer import tracer
from cobnut.compiler.frontend.values import arrays, complexes
from cobnut.compiler.frontend.values.arrays import Array, Complex, Traced, as_array, stand_in
from cobnut.compiler.frontend.values.labelled import Labelled, as_labelled, is_labelled
from cobnut.compiler.frontend.values.on_data import is_concrete, run_now
from cobnut.compiler.frontend.values.table_items import table_of_positions
from cobnut.compiler.ir.emit import apply, require
from cobnut.compiler.ir.nodes import Failure, Value, data
from cobnut.compiler.runtime import external as runtime
from cobnut.compiler.runtime.external import Example, Site, external
from cobnut.compiler.runtime.intrinsics import with_rules
from cobnut.compiler.runtime.nests import Slot, filled, is_numeric, leaves, mapped, slots
from cobnut.data.table_kinds import POLARS
from cobnut.library.intrinsics import call_native
from cobnut.library.signatures import Arrays, Function


@overload("cobnut.compiler.runtime.external.external", always=True)
def _wrap(fn: Function, derivative: Function | None = None, **options: object) -> object:
    if isinstance(fn, Traced) or isinstance(derivative, Traced) or not is_concrete(fn, derivative):
        raise CompileError(
            "`cn.external` needs a function from outside the log density that holds no parameters.",
            "Define it at the top level, and pass the parameters to it as arguments.",
        )
    return run_now(external, fn, derivative, **options)


@substitute_method("cobnut.compiler.runtime.external.external", "__call__", interpreted=False)
def _call(wrapper: external, *args: object, **kwargs: object) -> object:
    if is_concrete(args, *kwargs.values()):
        effects.require_may_run(wrapper.fn, (*args, *kwargs.values()))
        return run_now(wrapper.fn, *args, **kwargs)
    seen = [] if wrapper.shape is not None else tracer().lessons.example_run.examples()
    return call_external(wrapper, args, kwargs, [example for example in seen if example.fn == wrapper.fn])


def call_external(
    wrapper: external, args: Sequence[object], kwargs: dict[str, object], examples: list[Example]
) -> object:
    given: list[object] = []

    def slot_for(leaf: object) -> object:
        if isinstance(leaf, calls.Traceable):
            raise CompileError(
                "An external function cannot be given a function that is defined inside the log density.",
                "Define that at the top level, and pass what it needs as further arguments.",
            )
        if is_concrete(leaf):
            return copy.copy(leaf) if isinstance(leaf, np.ndarray) and objects().birthplace(leaf) else leaf
        if not isinstance(stand_in(leaf), (Value, Traced)):
            raise CompileError(
                f"An external function cannot be given {arrays.describe(leaf)} that holds parameters.",
                "Pass numbers and arrays, or tuples, lists and dicts of them.",
            )
        array, *imaginary = map(as_array, complexes.parts(leaf) if complexes.is_complex(leaf) else [leaf])
        problem = "The shapes of an external function's arguments must be known before the run."
        shape = arrays.fixed_shape(array.shape, problem)
        given.extend(calls.call(np.ravel, part) for part in (array, *imaginary))
        if imaginary:
            return Slot(shape, complex)
        return Slot(shape, array.dtype, _example_of(as_labelled(leaf)) if is_labelled(leaf) else None)

    arguments = mapped(mapped((tuple(args), kwargs), stand_in), slot_for)
    caught = tuple(kind for handler in _handlers() for kind in handler.kinds)
    site = Site(wrapper, arguments, _result_of(wrapper, arguments, examples), caught)
    tracer().lessons.example_run.sites.append(site)
    x = calls.call(np.multiply, calls.call(np.concatenate, objects().own(given)), 1.0)
    rules = _Rules(site)
    (flat,) = calls.call(with_rules, rules.fill_value, [x], [(site.n_out,)], rules.reverse, rules.forward)
    return filled(site.result, flat, _stretch)


def _example_of(table: Labelled) -> object:
    is_polars_column = table.library == POLARS and table.ndim == 1 and table.missing is None
    return table.kind() if is_polars_column else table_of_positions(table)


def _handlers() -> list[Handler]:
    """Those around the call. It reports only that one of them has caught something."""
    handlers = [handler for guard in tracer().guards for handler in guard.handlers]
    if len(handlers) > 1 and not all(handler.rejects for handler in handlers):
        raise CompileError(
            "Of several handlers around an external call, each must `return -np.inf`.",
            "Move the `try` into the external function.",
        )
    return handlers


def _stretch(flat: object, where: slice, slot: Slot) -> object:
    if slot.dtype is complex:
        middle, part = (where.start + where.stop) // 2, Slot(slot.shape)
        halves = slice(where.start, middle), slice(middle, where.stop)
        return Complex(*(_stretch(flat, half, part) for half in halves))
    if not slot.shape:
        return subscripts.get_item(flat, where.start)
    values = calls.call(np.reshape, subscripts.get_item(flat, where), slot.shape)
    return values if slot.table is None else as_labelled(slot.table).holding(values)


def _result_of(wrapper: external, arguments: object, examples: list[Example]) -> object:
    """The layout of the result: as declared, or as plain Python gave it for such arguments."""
    if wrapper.shape is not None:
        return Slot(wrapper.shape)
    layouts = [
        mapped(example.result, _slot_like)
        for example in examples
        if outline(example.arguments) == outline(arguments)
    ]
    if not layouts or any(outline(slots(layout)) != outline(slots(layouts[0])) for layout in layouts):
        problem = "returns results of several shapes" if layouts else "is not called"
        raise CompileError(
            f"`{wrapper.__name__}` {problem} at the starting point, so the shape of its result is unknown.",
            "Start inside the support, or declare the shape: cn.external(fn, shape=...).",
        )
    if not slots(layouts[0]) or not all(isinstance(v, (Slot, str, type(None))) for v in leaves(layouts[0])):
        raise CompileError(
            f"`{wrapper.__name__}` must return numbers or arrays, or a tuple, list or dict of them.",
            "Wrap a small function of your own that takes those out of its result.",
        )
    return layouts[0]


def _slot_like(leaf: Any) -> object:
    if not is_numeric(leaf, runtime.NUMBERS):
        return leaf
    if np.iscomplexobj(leaf):
        return Slot(np.shape(leaf), complex)
    return Slot(np.shape(leaf), table=leaf if is_labelled(leaf) else None)


def outline(arguments: object) -> list[object]:
    return [leaf if isinstance(leaf, str) else getattr(leaf, "shape", ()) for leaf in leaves(arguments)]


class _Ask(calls.Traceable):
    """`fill(inputs, outputs)`, by a call into Python."""

    def __init__(self, site: Site, wanted: int) -> None:
        self.site, self.wanted = site, wanted

    def __call__(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        # The token is read from a buffer, so that the machine code is the same in every process.
        token = arrays.wrap(data(np.array([self.site.token]), fixed=False)).at([0])
        answer = tracer().symbol(f"{runtime.__name__}:answer")
        status = call_native(answer, token, self.wanted, *inputs, *outputs)
        name = self.site.wrapper.__name__.replace("{", "").replace("}", "")
        message = f"`{name}` raised an exception that was caught"
        failure = Failure(None, message, tracer().location, kind=FailureKind.CAUGHT)
        caught = self.site.rejecting[0] if self.site.rejecting else None
        tracer().check(apply("ne", status, runtime.REJECTED), failure, raises=caught)
        with tracer().guarded_by(()):
            require(apply("eq", status, runtime.OK), runtime.ExternalFailure, "{}", token)


class _Rules:
    """The derivative rules, in the compiled subset. They have no derivatives of their own."""

    def __init__(self, site: Site) -> None:
        self.fill_value, self.fill_jacobian = _Ask(site, runtime.VALUE), _Ask(site, runtime.JACOBIAN)
        self.shape = site.n_out, site.n_in

    def forward(self, inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
        return (with_rules(self.fill_jacobian, inputs, [self.shape], None)[0] @ tangents[0],)

    def reverse(self, inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
        return (cotangents[0] @ with_rules(self.fill_jacobian, inputs, [self.shape], None)[0],)
