"""Where a run keeps its draws."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from cobnut.inference.runner.chain import Iterations, Sampler
from cobnut.support.machine import free_disk, memory_limit
from cobnut.target.variables import Variables

# Smaller requests are not worth asking the system about.
_TRIVIAL_BYTES = 100_000_000


class StoredColumns:
    """Turns a chain's blocks into stored rows: the kept values on the user's scale, then the statistics."""

    def __init__(self, sampler: Sampler, keep: str | Iterable[str] | None) -> None:
        self._sampler = sampler
        self.variables = outputs = sampler.target.outputs
        self._kept: slice | np.ndarray = slice(None)
        if keep is not None:
            try:
                wanted = {outputs[name].name for name in ([keep] if isinstance(keep, str) else keep)}
            except KeyError as error:
                raise ValueError(f"keep: {error.args[0]}") from None
            if not wanted:
                raise ValueError("keep must name at least one parameter")
            self.variables = Variables(variable for variable in outputs if variable.name in wanted)
            self._kept = np.r_[tuple(outputs.slices[variable.name] for variable in self.variables)]
        self.width = self.variables.size + len(sampler.stat_types)

    def rows(self, block: Iterations) -> np.ndarray:
        if not len(block.positions):
            return np.empty((0, self.width))
        return np.concatenate([self.values(block.positions), block.stats], axis=1)

    def values(self, positions: np.ndarray) -> np.ndarray:
        return self._sampler.target.with_saved(self._sampler.density.to_user(positions))[:, self._kept]


def allocate(shape: tuple[int, int, int], spill: Path | None) -> np.ndarray:
    """Room for the rows of a run: in memory, or if they do not fit there in the folder `spill`."""
    size = 8 * shape[0] * shape[1] * shape[2]
    if size < _TRIVIAL_BYTES or size < 0.8 * memory_limit():
        return np.empty(shape)
    request = f"{shape[0]:,} draws of {shape[1]} chains need {size / 1e9:,.1f} GB"
    advice = "Store less with keep= or thin= and a smaller n_samples"
    if spill is None:
        raise MemoryError(
            f"{request}, and this machine has {memory_limit() / 1e9:,.1f} GB of memory. "
            f"{advice}, or give checkpoint= to keep the draws on disk."
        )

    import tempfile

    free = free_disk(spill)
    if 2 * size > free:
        raise MemoryError(
            f"{request}, twice over with their checkpoint, "
            f"and {spill} has {free / 1e9:,.1f} GB free. {advice}."
        )
    with tempfile.TemporaryFile(dir=spill) as file:
        # Writing to a mapped hole on a full disk would kill the process, so the space is claimed now.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, np.float64, "w+", shape=shape))
