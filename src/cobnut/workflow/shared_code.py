"""One compiled density for many data sets of the same shape.

Tracing a small model takes longer than sampling it. So a template is traced once, reading its data from
buffers, and each data set is copied into those in turn.
"""

from __future__ import annotations

import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.intrinsics import runtime_input
from cobnut.model.model import Model
from cobnut.model.script import Script
from cobnut.model.target import ModelTarget

if TYPE_CHECKING:
    from cobnut.compiler.program import Program

# Past this, rewrites that see the data, as to sufficient statistics, gain more than tracing costs.
_MAX_VALUES = 5000
_MAX_TEMPLATES = 32
_BUILT_IN = frozenset(Script().constants)


class _Template(NamedTuple):
    program: Program
    buffers: dict[str, np.ndarray]


class _Templates(threading.local):
    """Each thread has buffers of its own. None marks a model that needs its data to be known."""

    def __init__(self) -> None:
        self.by_key: dict[tuple[str, bytes], _Template | None] = {}


_templates = _Templates()


@contextmanager
def shared_code(model: Model, kind: str) -> Iterator[None]:
    """Inside the block, the density `kind` ("natural", say) of the model's target uses a template's code."""
    template = _template_for(model, kind)
    if template is None:
        yield
        return
    density = getattr(model.target, kind)
    for name, buffer in template.buffers.items():
        buffer[...] = model.graph.script.constants[name]
    point = density.given_starts()[0]
    with np.errstate(all="ignore"):
        if np.isclose(template.program.value(point), density.function(point), rtol=1e-10, atol=0):
            density.program = template.program
    try:
        yield
    finally:
        vars(density).pop("program", None)


def _template_for(model: Model, kind: str) -> _Template | None:
    arrays, known = _data_arrays(model), _templates.by_key
    # Group effects are tuned to their data, and a helper may need its arguments to be known.
    if model.target.untuned.effects or model.functions or sum(x.size for x in arrays.values()) > _MAX_VALUES:
        return None
    key = kind, _everything_else(model, arrays)
    if key not in known:
        if len(known) == _MAX_TEMPLATES:
            known.clear()
        known[key] = _compile(copy(model), kind)  # a copy is built anew from the text
    return known[key]


def _compile(twin: Model, kind: str) -> _Template | None:
    script, buffers = twin.graph.script, {}
    reader = script.constant("runtime_input", runtime_input)
    for name, values in _data_arrays(twin).items():
        buffers[name] = np.array(values, dtype=float, order="C")
        read = f"{reader}({script.constant(f'{name}_buffer', buffers[name])})"
        script.steps = {name: f"{read}.astype(np.{values.dtype.type.__name__})", **script.steps}
    try:
        return _Template(getattr(ModelTarget(twin), kind).program, buffers)
    except CompileError:
        return None


def _data_arrays(model: Model) -> dict[str, np.ndarray]:
    script = model.graph.script
    return {
        name: value
        for name, value in script.constants.items()
        if isinstance(value, np.ndarray)
        and value.ndim
        and value.dtype.kind in "fi"
        and name not in script.indices
    }


def _everything_else(model: Model, arrays: dict[str, np.ndarray]) -> bytes:
    """All that the compiled code depends on, but for the numbers in the arrays."""
    script = model.graph.script
    constants: dict[str, Any] = {
        name: (arrays[name].shape, arrays[name].dtype) if name in arrays else value
        for name, value in script.constants.items()
        if name not in _BUILT_IN
    }
    terms = [term.code for _, term in model.terms]
    return pickle.dumps((script.steps, terms, constants, model.target.layout.blocks))
