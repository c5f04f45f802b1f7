"""The native loop of a ladder. A sweep moves every rung, and then offers swaps to every other pair."""

import math
from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.kernel import unchecked_kernel
from cobnut.inference.runner.stream import uniform
from cobnut.inference.tempering.explorers import Explorer, Turn
from cobnut.inference.tempering.path import Path

# The entries of `Ladder.counts`. Those from SWEEPS on start again with each round, and with the draws.
N_RUNGS, SWEEPS_PER_DRAW, PARITY, SWEEPS, TRIPS, EVALUATIONS, BATCH_LENGTH, N_COUNTS = range(8)
# The columns of `Ladder.pairs`. The first three are sums over the swaps that no wall rules out.
REJECTED, LOG_GAPS, N_OPEN, UP_SHIFT, UP_SUM, DOWN_SHIFT, DOWN_SUM, N_COLUMNS = range(8)
N_BATCHES = 64


class Ladder(NamedTuple):
    """Rung 0 is the reference. Pair k is the rungs k and k + 1, and lies within one leg of the path."""

    counts: np.ndarray
    legs: np.ndarray  # of the pair below each rung
    betas: np.ndarray  # how far along that leg the rung is
    replicas: np.ndarray  # which row of `points` and `parts` each rung has
    points: np.ndarray
    parts: np.ndarray
    is_rising: np.ndarray  # whether a replica has been at the reference since it was last at the posterior
    pairs: np.ndarray
    batches: np.ndarray  # for each leg, sums of what the sweeps add to the error of its log ratio
    moments: np.ndarray  # sums of the first leg's last offsets from the reference, and of their squares
    words: np.ndarray

    def beta_below(self, rung: int) -> float:
        return float(self.betas[rung - 1]) if self.legs[rung - 1] == self.legs[rung] else 0.0

    def log_ratio(self, pair: int, replica: int) -> float:
        """Of the colder rung's density to the hotter one's."""
        leg, parts = self.legs[pair + 1], self.parts[replica]
        return float((self.betas[pair + 1] - self.beta_below(pair + 1)) * (parts[leg + 1, 0] - parts[leg, 0]))

    def add_term(self, pair: int, column: int, log_term: float) -> float:
        """To a sum that is kept over the exp of its shift. Returns the term over the mean so far."""
        row = self.pairs[pair]
        excess = log_term - row[column]
        decay = math.exp(-abs(excess))
        term = 1.0 if excess > 0 else decay
        row[column + 1] = row[column + 1] * decay + 1 if excess > 0 else row[column + 1] + decay
        row[column] = max(row[column], log_term)
        return term * (self.counts[SWEEPS] + 1) / row[column + 1] if term > 0 else 0.0

    def swap(self) -> None:
        """The ratios that decide swaps also give the evidence: each pair is bridged at its geometric mean."""
        counts, replicas = self.counts, self.replicas
        if counts[SWEEPS] == N_BATCHES * counts[BATCH_LENGTH]:
            for k in range(N_BATCHES):
                for leg in range(len(self.batches)):
                    is_kept = 2 * k < N_BATCHES
                    self.batches[leg, k] = np.sum(self.batches[leg, 2 * k : 2 * k + 2]) if is_kept else 0.0
            counts[BATCH_LENGTH] *= 2
        batch, below = counts[SWEEPS] // counts[BATCH_LENGTH], replicas[0]
        for pair in range(counts[N_RUNGS] - 1):
            above = replicas[pair + 1]
            up, down = self.log_ratio(pair, below), self.log_ratio(pair, above)
            influence = self.add_term(pair, UP_SHIFT, 0.5 * up) - self.add_term(pair, DOWN_SHIFT, -0.5 * down)
            self.batches[self.legs[pair + 1], batch] += influence
            chance = math.exp(min(up - down, 0.0))
            if math.isfinite(up - down):
                self.pairs[pair, REJECTED] += 1 - chance
                self.pairs[pair, LOG_GAPS] += math.log(1 + abs(up - down))
                self.pairs[pair, N_OPEN] += 1
            if pair % 2 == counts[PARITY] and uniform(self.words) < chance:
                replicas[pair], replicas[pair + 1] = above, below
            below = above
        coldest = replicas[counts[N_RUNGS] - 1]
        counts[TRIPS] += self.is_rising[coldest]
        self.is_rising[coldest], self.is_rising[replicas[0]] = 0, 1
        counts[PARITY], counts[SWEEPS] = 1 - counts[PARITY], counts[SWEEPS] + 1


@unchecked_kernel
def sweeps(
    ladder: Ladder,
    explorer: Explorer,
    path: Path,
    density: tuple[int, int],
    is_tuning: bool,
    positions: np.ndarray,
    stats: np.ndarray,
) -> int:
    """Fill each row from the coldest rung. `density` is `tempered` on this path. Returns 0 or an error."""
    counts, n_rungs, now = ladder.counts, ladder.counts[N_RUNGS], np.empty(ladder.parts.shape[2])
    stats[:] = 0.0
    for sweep in range(len(positions) * counts[SWEEPS_PER_DRAW]):
        row = sweep // counts[SWEEPS_PER_DRAW]
        for rung in range(n_rungs):
            x, parts, leg = (
                ladder.points[ladder.replicas[rung]],
                ladder.parts[ladder.replicas[rung]],
                ladder.legs[rung],
            )
            count = 0
            if rung == 0:
                path.reference.draw(ladder.words, x)
            else:
                path.weights[:] = 0.0
                path.weights[leg], path.weights[leg + 1] = 1 - ladder.betas[rung], ladder.betas[rung]
                path.mix(parts, now)
                turn = Turn(
                    rung, rung == n_rungs - 1, counts[SWEEPS] if is_tuning else -1, density[0], density[1]
                )
                count = explorer.move(turn, x, now, ladder.words, stats[row])
            status = count if count < 0 else path.evaluate(x, parts, True)
            if status < 0:
                return status
            counts[EVALUATIONS] += count + 1
            if is_tuning and leg == 0 and ladder.betas[rung] == 1:
                ladder.moments[0] += x - path.reference.centres
                ladder.moments[1] += (x - path.reference.centres) ** 2
        ladder.swap()
        coldest = ladder.replicas[n_rungs - 1]
        positions[row], stats[row, 0] = (
            ladder.points[coldest],
            ladder.parts[coldest, len(path.weights) - 1, 0],
        )
    return 0


@unchecked_kernel
def evaluate_replicas(ladder: Ladder, path: Path) -> int:
    status = 0
    for replica in range(ladder.counts[N_RUNGS]):
        if status >= 0:
            status = path.evaluate(ladder.points[replica], ladder.parts[replica], True)
    return status
