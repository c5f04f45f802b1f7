"""One chain's share of a run: it advances the chain in blocks, and files the rows."""

import time
from typing import TYPE_CHECKING

import numpy as np

from cobnut.inference.runner.chain import Chain, Iterations
from cobnut.inference.runner.stored_rows import StoredColumns

if TYPE_CHECKING:
    from cobnut.inference.runner.checkpoint import Checkpoint, Journal
    from cobnut.inference.runner.remote import RemoteStepper

_BLOCK_VALUES = 1 << 19
_SAVE_SECONDS = 1.0
# Saving may take up to this share of the time; on a slow disk it happens less often.
_SAVE_SHARE = 0.05


class ChainTask:
    """The clock decides how long blocks are, which never changes what is drawn."""

    def __init__(
        self,
        number: int,
        chain: Chain,
        columns: StoredColumns,
        thin: int,
        save_warmup: bool,
        dim: int,
        cost: float,
    ) -> None:
        self.number = number
        self.chain = chain
        self.stepper: Chain | RemoteStepper = chain
        self.columns = columns
        self.thin = thin
        self.save_warmup = save_warmup
        self._journal: Journal | None = None
        self.rows = np.empty((0, columns.width))
        self.warmup_rows = [self.rows]
        # Iterations so far, before thinning.
        self.n_warmup = self.n_sampled = 0
        self._longest_block = max(1, _BLOCK_VALUES // max(dim, columns.width))
        self._block = max(1, int(1e7 / (cost + 100 * dim)))
        self._next_save = 0.0
        self.pauses = False  # at the end of the warm-up

    @property
    def n_rows(self) -> int:
        return min(self.n_sampled // self.thin, len(self.rows))

    @property
    def done(self) -> bool:
        if self.pauses:
            return not (self.chain.warming_up or self.chain.waiting)
        return self.n_rows == len(self.rows)

    @property
    def idle(self) -> bool:
        return self.done or self.chain.waiting

    def cancel(self) -> None:
        self.stepper.cancel()

    def take_turn(self) -> bool:
        began = now = time.perf_counter()
        while not self.idle and now - began < self.stepper.turn_seconds:
            n_run = self._advance(min(self._block, self._longest_block))
            before, now = now, time.perf_counter()
            self._block = max(1, int(n_run * self.stepper.turn_seconds / max(now - before, 1e-6)))
        if self._journal and (self.idle or now >= self._next_save):
            self._save(self._journal)
            finished = time.perf_counter()
            self._next_save = finished + max(_SAVE_SECONDS, (finished - now) / _SAVE_SHARE)
        return self.idle

    def _advance(self, n: int) -> int:
        if self.chain.warming_up:
            block = self.stepper.advance(n)
            if self.save_warmup:
                self.warmup_rows.append(self._thinned(block, self.n_warmup))
            self.n_warmup += len(block.stats)
        else:
            block = self.stepper.advance(min(n, len(self.rows) * self.thin - self.n_sampled))
            rows = self._thinned(block, self.n_sampled)
            self.rows[self.n_rows : self.n_rows + len(rows)] = rows
            self.n_sampled += len(block.stats)
        return len(block.stats)

    def _thinned(self, block: Iterations, n_before: int) -> np.ndarray:
        kept = slice(-(n_before + 1) % self.thin, None, self.thin)
        return self.columns.rows(Iterations(block.positions[kept], block.stats[kept]))

    @property
    def _n_warmup_rows(self) -> int:
        return self.n_warmup // self.thin if self.save_warmup else 0

    def _state(self) -> dict[str, np.ndarray]:
        return self.chain.state | {"iterations": np.array([self.n_warmup, self.n_sampled])}

    def _save(self, journal: "Journal") -> None:
        # On disk, the warm-up's rows come first.
        first = journal.n_rows - self._n_warmup_rows
        unsaved = self.rows[max(first, 0) : self.n_rows]
        if first < 0:
            unsaved = np.concatenate([np.concatenate(self.warmup_rows)[first:], unsaved])
        journal.append(unsaved, self._state(), self.chain)

    def resume(self, checkpoint: "Checkpoint") -> None:
        """Take up whatever the checkpoint has of this chain, and save to it from now on."""
        self._journal = checkpoint.journal(self.number)
        state = self._journal.resume(self._state())
        if state is not None:
            self.chain.restore(state)
            self.n_warmup, self.n_sampled = state["iterations"].tolist()
            self.warmup_rows += self._journal.read_rows(0, self._n_warmup_rows)

    def continue_from(self, other: "ChainTask") -> None:
        self.chain.restore(other.chain.state)
        self.rows, self.warmup_rows = other.rows, other.warmup_rows
        self.n_warmup, self.n_sampled = other.n_warmup, other.n_sampled

    def move_to(self, rows: np.ndarray) -> None:
        """Keep the rows in a longer array, which sets the goal."""
        filled = len(self.rows)
        rows[:filled] = self.rows
        self.rows = rows
        if self._journal:
            self._journal.fill(rows[filled : self.n_rows], self._n_warmup_rows + filled)
