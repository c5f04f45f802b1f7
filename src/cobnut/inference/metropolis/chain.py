"""A Metropolis-Hastings chain: the kernel, and the proposals that need Python."""

import math
from bisect import bisect_right
from typing import Any

import numpy as np

from cobnut.inference.metropolis import tuning
from cobnut.inference.metropolis.debug import print_sweeps
from cobnut.inference.metropolis.kernel import (
    CALLBACK,
    LOG_FIELDS,
    LOG_WALK,
    PREDRAWN,
    SIZE,
    Addresses,
    MetropolisState,
    sweep,
)
from cobnut.inference.metropolis.plan import SweepPlan
from cobnut.inference.runner.chain import Chain, Iterations
from cobnut.inference.runner.stream import seed_words
from cobnut.target.evaluator import Evaluator
from cobnut.target.foreign import Callback


class MetropolisChain(Chain):
    def __init__(
        self,
        program: Evaluator,
        start: np.ndarray,
        seed: np.random.SeedSequence,
        *,
        plan: SweepPlan,
        n_warmup: int,
        n_debug: float,
    ) -> None:
        super().__init__(program.entry("value"))
        self._plan, self._n_warmup = plan, n_warmup
        self._n_debug = n_debug if seed.spawn_key == (0,) else 0  # the first chain alone
        self._moves = plan.for_kernel()
        self._walker = MetropolisState(
            start.copy(),
            np.array([program.value(start)]),
            seed_words(seed),
            _proposal_densities_at(start, plan),
            np.zeros(len(plan.moves), dtype=np.int64),
            self.rejected,
        )
        self._n_sweeps = np.zeros(1, dtype=np.int64)
        self._stage_ends = tuning.stage_ends(n_warmup)
        self._window = np.zeros((min(n_warmup, tuning.LONGEST_WINDOW), len(plan.coupled)))
        self._independent = _IndependentDraws(plan, seed)
        self._custom = _CustomMoves(plan, seed)

    @property
    def state(self) -> dict[str, np.ndarray]:
        tuned = {"scales": self._moves.scales, "shapes": self._moves.shapes, "window": self._window}
        return self._walker._asdict() | tuned | {"sweeps": self._n_sweeps, "generator": self._custom.words}

    @property
    def current(self) -> tuple[np.ndarray, float]:
        return self._walker.position, float(self._walker.log_density[0])

    @property
    def warming_up(self) -> bool:
        return bool(self._n_sweeps[0] < self._n_warmup)

    def advance(self, n: int) -> Iterations:
        if not self.warming_up:
            return self._run(n, n_tuned=-1)
        done = int(self._n_sweeps[0])
        stage = bisect_right(self._stage_ends, done)
        began, ends = self._stage_ends[stage - 1] if stage else 0, self._stage_ends[stage]
        block = self._run(min(n, ends - done), n_tuned=done - began)
        recent = block.positions[-len(self._window) :, self._plan.coupled]
        in_stage = int(self._n_sweeps[0]) - began
        self._window[np.arange(in_stage - len(recent), in_stage) % len(self._window)] = recent
        if not self.warming_up:
            self._walker.accepted[:] = self.rejected[:] = 0
        elif began + in_stage == ends and self._plan.coupled:
            tuning.refit_directions(
                self._moves, self._plan.owners[self._plan.coupled], self._window[:in_stage]
            )
        return block

    def _run(self, n: int, n_tuned: int) -> Iterations:
        done = int(self._n_sweeps[0])
        predrawn = self._independent.from_sweep(done, n)
        n = len(predrawn)
        block = Iterations(np.empty((n, len(self._walker.position))), np.empty((n, 1)))
        n_logged = int(min(n, max(self._n_debug - done, 0)))
        log = np.empty(
            (n_logged, len(self._plan.moves), len(LOG_FIELDS) + 2 * self._moves.table[:, SIZE].max())
        )
        custom = self._custom
        addresses = Addresses(
            self.entry.address, self.workspace.address, custom.callback.address, custom.workspace.address
        )
        with custom:
            status = sweep(self._walker, self._moves, addresses, predrawn, n_tuned, *block, log)
        self.check(status)
        print_sweeps(log, self._plan, done)
        self._n_sweeps += n
        return block

    def tuning(self) -> dict[str, np.ndarray]:
        n_counted = self._n_sweeps[0] - self._n_warmup
        rates = self._walker.accepted / (n_counted if n_counted > 0 else math.nan)
        return {"accept_rate": rates[self._plan.owners]}


def _proposal_densities_at(start: np.ndarray, plan: SweepPlan) -> np.ndarray:
    """Of the independent proposals. Refuses a start that some proposal could never leave."""
    densities = np.zeros(len(plan.moves))
    for index, (components, proposal) in enumerate(plan.moves):
        value = start[components[0]]
        if proposal and proposal.kind == PREDRAWN and proposal.log_density:
            densities[index] = proposal.log_density(value)
        if not np.isfinite(densities[index]) or (proposal and proposal.kind == LOG_WALK and value <= 0):
            raise ValueError(
                f"{plan.label(components)} starts at {value:g}, which {proposal} can never propose, so the "
                "chain would stay there. Start elsewhere, or use another proposal."
            )
    return densities


def _child(seed: np.random.SeedSequence, *key: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, *key))


class _IndependentDraws:
    """Proposals that ignore the chain, drawn in batches. A batch's seed comes from its number alone."""

    def __init__(self, plan: SweepPlan, seed: np.random.SeedSequence) -> None:
        self._proposals: list[Any] = [p for _, p in plan.moves if p and p.kind == PREDRAWN]
        self._seed = seed
        self._length = min(max(2**18 // max(len(self._proposals), 1), 64), 8192)
        self._number = -1
        self._batch = np.empty((self._length, len(self._proposals), 2))

    def from_sweep(self, sweep: int, n: int) -> np.ndarray:
        """Values and log densities for up to `n` sweeps."""
        if not self._proposals:
            return np.empty((n, 0, 2))
        number, first = divmod(sweep, self._length)
        if number != self._number:
            rng = np.random.default_rng(_child(self._seed, 0, number))
            for k, proposal in enumerate(self._proposals):
                values = proposal.draw(rng, self._length)
                self._batch[:, k, 0], self._batch[:, k, 1] = values, proposal.log_density(values)
            self._number = number
        return self._batch[first : first + n]


class _CustomMoves:
    """The user's own proposals. Between blocks, their generator's state lives in `words`."""

    def __init__(self, plan: SweepPlan, seed: np.random.SeedSequence) -> None:
        self._plan = plan
        self._rng = np.random.Generator(np.random.SFC64(_child(seed, 1)))
        self.words = np.zeros(6, dtype=np.uint64)
        self.words[:4] = self._rng.bit_generator.state["state"]["state"]
        self.callback = Callback(self._propose, 1 + len(plan.names), 2 + len(plan.names))
        self.workspace = self.callback.workspace()

    def __enter__(self) -> None:
        self._rng.bit_generator.state = {
            "bit_generator": "SFC64",
            "state": {"state": self.words[:4]},
            "has_uint32": int(self.words[4]),
            "uinteger": int(self.words[5]),
        }

    def __exit__(self, *_: object) -> None:
        if self.workspace.exception:
            raise self.callback.error(-1, self.workspace)
        state = self._rng.bit_generator.state
        self.words[:4] = state["state"]["state"]
        self.words[4], self.words[5] = state["has_uint32"], state["uinteger"]

    def _propose(self, request: np.ndarray, reply: np.ndarray) -> None:
        components, proposal = self._plan.moves[int(request[0])]
        assert proposal and proposal.kind == CALLBACK and proposal.draw
        size, whole = proposal.size, self._plan.integer[components]

        def for_user(values: np.ndarray) -> object:
            values = values.astype(np.int64 if whole.all() else np.float64)
            return values if size > 1 else values.item()

        current = request[1 : 1 + size]
        result = proposal.draw(for_user(current), self._rng)
        proposed = np.ravel(np.asarray(result, dtype=np.float64))
        if result is None or len(proposed) != size or (proposed[whole] % 1 != 0).any():
            wanted = f"{size} {'whole ' if whole.any() else ''}number{'s' if size > 1 else ''}"
            raise ValueError(
                f"{proposal} must return {wanted} for {self._plan.label(components)}, not {result!r}"
            )
        reply[:2], reply[2 : 2 + size] = 0.0, proposed
        if proposal.log_density:
            reply[0] = np.sum(proposal.log_density(for_user(proposed), for_user(current)))
            reply[1] = np.sum(proposal.log_density(for_user(current), for_user(proposed)))
