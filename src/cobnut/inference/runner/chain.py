"""What the runner asks of a sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cobnut.inference.methods import MethodName
from cobnut.results.fit import Fit
from cobnut.target.density import Density
from cobnut.target.evaluator import EntryPoint
from cobnut.target.target import Target

_LARGEST_SERIAL_MATRIX = 16


class Iterations(NamedTuple):
    """Consecutive iterations, one per row: positions in the density's coordinates, and the statistics."""

    positions: np.ndarray
    stats: np.ndarray


class Chain(ABC):
    """One Markov chain. Everything that changes as it runs is in the arrays of `state`.

    So a chain can be saved, copied or sent elsewhere between any two blocks, and where the blocks
    end has no effect on the draws.
    """

    # How long the runner makes a block, roughly.
    turn_seconds = 0.05

    def __init__(self, entry: EntryPoint) -> None:
        self.entry = entry
        self.workspace = entry.workspace()
        # Rejected points after warm-up, by status. Status 0 counts the values that were not finite.
        self.rejected = np.zeros(entry.n_causes + 1, dtype=np.int64)

    @property
    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """The live arrays, whose shapes never change."""

    @property
    @abstractmethod
    def current(self) -> tuple[np.ndarray, float]:
        """The position, and the log density there."""

    @property
    @abstractmethod
    def warming_up(self) -> bool: ...

    @property
    def waiting(self) -> bool:
        """Whether the chain cannot go on until all have finished their warm-ups and conferred."""
        return False

    def confer(self, states: Sequence[Mapping[str, np.ndarray]]) -> None:  # noqa: B027 (few chains wait)
        """End the wait, given the states of all chains."""

    @abstractmethod
    def advance(self, n: int) -> Iterations:
        """Run between one and `n` iterations, which are either all of the warm-up or all past it."""

    @abstractmethod
    def tuning(self) -> dict[str, np.ndarray]:
        """This chain's part of each of the fit's `tuning` arrays."""

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, array in self.state.items():
            array[...] = state[name]

    def rejections(self) -> dict[str, int]:
        return {
            self.entry.cause(status) if status else "the log density was not finite": count
            for status, count in enumerate(self.rejected.tolist())
            if count
        }

    def cancel(self) -> None:
        """Make a block in progress fail soon. The state is then unusable."""
        self.workspace.cancel()

    def check(self, status: int) -> None:
        """Raise the density's own exception, if that is what stopped a kernel."""
        if status < 0:
            raise self.entry.error(status, self.workspace)


ChainMaker = Callable[[np.ndarray, np.random.SeedSequence], Chain]


class Findings(NamedTuple):
    """What a sampler saw when it looked around after the warm-up, in JSON's types."""

    facts: Mapping[str, object] = MappingProxyType({})  # for the fit's `options`
    fresh_start: Sequence[Any] = ()  # what the chains need in order to start again, if they must


class Sampler(ABC):
    """A method with its options, ready to make chains on one target."""

    method: ClassVar[MethodName]
    # The columns of a block's statistics, and their types in the fit.
    stat_types: dict[str, type]
    needs_gradient: bool

    target: Target
    # Everything beside the seed that decides the draws, in JSON's types.
    options: dict[str, object]
    expected_warmup: int  # for the progress bar; an automatic warm-up may take longer
    looks_around = False  # whether the chains are to pause for that after their warm-ups
    findings = Findings()

    @property
    @abstractmethod
    def density(self) -> Density: ...

    @property
    def calls_python(self) -> bool:
        return self.density.program.calls_python

    @property
    def uses_blas(self) -> bool:
        """Whether the density or the warm-up has matrices large enough for BLAS to start threads."""
        return self.density.program.uses_blas or self.density.dim > _LARGEST_SERIAL_MATRIX

    def evaluate(self, x: np.ndarray) -> float:
        """The log density, from the code that the chains run, so that no other is compiled."""
        program = self.density.program
        return float(program.value_and_grad(x)[0] if self.needs_gradient else program.value(x))

    def facts_about(self, fit: Fit, positions: list[np.ndarray]) -> dict[str, object]:
        """More for the fit's `options`, given its draws and where its chains have got to."""
        return {}

    def search(
        self, chains: Sequence[Chain], n_iterations: int, rng: np.random.Generator
    ) -> Callable[[], Findings]:
        """The chains have warmed up, and have this many iterations to go. They may go on while it runs."""
        return Findings

    def adopt(self, findings: Findings) -> None:
        """Make chains by these from now on."""
        self.findings, self.looks_around = findings, False

    @abstractmethod
    def chain_maker(self) -> ChainMaker:
        """A function of a start and a seed. It can be pickled, so it holds no more than chains need."""
