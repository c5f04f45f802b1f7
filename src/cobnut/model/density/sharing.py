"""A model's script, parted into the arrays that may differ between data sets and all that may not."""

from collections.abc import Callable, Sequence

import numpy as np

from cobnut.distributions.regression import Coefficients
from cobnut.model.emit.script import Script
from cobnut.model.emit.whole import Emitted


class Separated:
    def __init__(self, code: Emitted) -> None:
        self._script = code.emitter.script
        families = (block.distribution for block in code.emitter.blocks if block.distribution)
        densities = (term.log_density for term in code.terms)
        self.results = [value.code for value in (*densities, *families, *code.saved.values())]
        self.steps: dict[str, str] = {}
        self.arrays: dict[str, np.ndarray] = {}
        self.constants: dict[str, object] = {}
        modules = Script().constants
        for name, value in self._script.constants_read(self.results).items():
            if type(value) is np.ndarray and value.ndim and value.dtype.kind in "fi":
                self.arrays[name] = value
            elif isinstance(value, Coefficients) and value.centres.ndim:
                self._open(name, value)
            elif name not in modules:
                self.constants[name] = value
        self.steps |= self._script.steps

    def _open(self, name: str, prior: Coefficients) -> None:
        """A formula's prior holds the means of the design. No identifier of a script starts with `_`."""
        blank, centres, mixing = (f"_{part}_{name}" for part in ("blank", "centres", "mixing"))
        self.constants[blank], self.arrays[centres] = prior.about(np.zeros(0), None), prior.centres
        if prior.mixing is not None:
            self.arrays[mixing] = prior.mixing
        self.steps[name] = f"{blank}.about({centres}, {None if prior.mixing is None else mixing})"

    def read_at_run_time(self, read: Callable[[object], object], buffers: Sequence[object]) -> None:
        """Change the script, so that it gets each array as `read(buffer)`."""
        script = self._script
        script.constants |= self.constants
        script.indices = []  # they are no longer known
        reader = script.constant("read", read)
        reads = {
            name: f"{reader}({script.constant(f'{name}_buffer', buffer)})"
            for name, buffer in zip(self.arrays, buffers, strict=True)
        }
        script.steps = reads | self.steps
