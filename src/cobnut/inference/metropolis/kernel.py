"""The native loop of Metropolis-Hastings sweeps. A sweep tries each move once, in order."""

import math
from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.intrinsics import call_native
from cobnut.compiler.runtime.kernel import kernel
from cobnut.inference.runner.stream import fill_normal, uniform

STAT_TYPES: dict[str, type] = {"lp": np.float64}
WALK, LOG_WALK, INTEGER_WALK, PREDRAWN, CALLBACK = range(5)

# The columns of `Moves.table`. `OFFSET` leads into `shapes` for a walk, and into `predrawn` for those.
KIND, FIRST, SIZE, N_NOISE, OFFSET, TUNED = range(6)
# A row of the debugging log, which goes on with the move's current values and then its proposed ones.
LOG_FIELDS = ("current", "proposed", "forward", "backward", "log_ratio", "accepted")

# The best rate for a walk in one dimension.
TARGET_ACCEPT = 0.44
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Moves(NamedTuple):
    table: np.ndarray
    # The components that each move changes, end to end.
    members: np.ndarray
    shapes: np.ndarray
    scales: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    # For each component. A flat angle accepts any step, so its tuned steps would otherwise grow for ever.
    longest: np.ndarray


class MetropolisState(NamedTuple):
    position: np.ndarray
    log_density: np.ndarray  # one number
    words: np.ndarray
    # For an independent proposal, its log density at the current value.
    proposal_densities: np.ndarray
    accepted: np.ndarray
    rejected: np.ndarray


class Addresses(NamedTuple):
    density: int
    workspace: int
    callback: int
    callback_workspace: int


@kernel
def sweep(
    walker: MetropolisState,
    moves: Moves,
    addresses: Addresses,
    predrawn: np.ndarray,
    n_tuned: int,
    positions: np.ndarray,
    stats: np.ndarray,
    log: np.ndarray,
) -> int:
    """Fill each row of `positions` and `stats`, and of `log` while it has rows. Returns 0 or an error.

    `predrawn[row, k]` is a value and its log density, for the k-th independent proposal. While the
    steps are being tuned, `n_tuned` counts the sweeps since that began; otherwise it is negative.
    """
    x, dim = walker.position, len(walker.position)
    proposer = _Proposer(walker, moves, addresses, dim)
    current, proposed, out = proposer.current, proposer.proposed, np.empty(1)
    for row in range(len(positions)):
        for move in range(len(moves.table)):
            first, size = moves.table[move, FIRST], moves.table[move, SIZE]
            for k in range(size):
                current[k] = x[moves.members[first + k]]
            status, forward, backward = proposer.propose(move, predrawn[row])
            inside = True
            for k in range(size):
                member = moves.members[first + k]
                x[member] = proposed[k]
                inside = inside and math.isfinite(x[member])
                inside = inside and moves.lower[member] <= x[member] <= moves.upper[member]
                inside = inside and not (
                    moves.table[move, TUNED] and abs(proposed[k] - current[k]) > moves.longest[member]
                )
            out[0] = -math.inf
            if inside and status == 0:
                status = call_native(addresses.density, x, out, addresses.workspace)
                if status > 0 or (status == 0 and not out[0] < math.inf):
                    walker.rejected[status] += 1
            if status < 0:
                return status

            log_ratio = out[0] - walker.log_density[0] + backward - forward
            # Every comparison with NaN is false, so a NaN has no chance.
            chance = math.exp(min(log_ratio, 0.0)) if status == 0 and log_ratio < math.inf else 0.0
            accepted = uniform(walker.words) < chance
            if row < len(log):
                entry = log[row, move]
                entry[0], entry[1], entry[2] = walker.log_density[0], out[0], forward
                entry[3], entry[4], entry[5] = backward, log_ratio, accepted
                for k in range(size):
                    entry[len(LOG_FIELDS) + k] = current[k]
                    entry[len(LOG_FIELDS) + size + k] = proposed[k]
            if accepted:
                walker.log_density[0] = out[0]
                walker.proposal_densities[move] = forward
                walker.accepted[move] += 1
            else:
                for k in range(size):
                    x[moves.members[first + k]] = current[k]
            if n_tuned >= 0 and moves.table[move, TUNED]:
                scale = moves.scales[move] * math.exp(
                    2 * (chance - TARGET_ACCEPT) / (n_tuned + row + 1) ** 0.6
                )
                moves.scales[move] = max(scale, 1.0) if moves.table[move, KIND] == INTEGER_WALK else scale

        for i in range(dim):
            positions[row, i] = x[i]
        stats[row, 0] = walker.log_density[0]
    return 0


class _Proposer:
    """Turns the values in `current` into those in `proposed`."""

    def __init__(self, walker: MetropolisState, moves: Moves, addresses: Addresses, dim: int) -> None:
        self.walker, self.moves, self.addresses = walker, moves, addresses
        self.noise = np.empty(dim)
        # A callback reads the move's number and the values, and writes two log densities and the values.
        self.request, self.reply = np.zeros(1 + dim), np.zeros(2 + dim)
        self.current, self.proposed = self.request[1:], self.reply[2:]

    def propose(self, move: int, predrawn: np.ndarray) -> tuple[int, float, float]:
        """A status, and the log densities of proposing this value and of proposing the way back."""
        kind, offset = self.moves.table[move, KIND], self.moves.table[move, OFFSET]
        if kind == PREDRAWN:
            self.proposed[0] = predrawn[offset, 0]
            return 0, predrawn[offset, 1], self.walker.proposal_densities[move]
        if kind == CALLBACK:
            self.request[0] = move
            status = call_native(
                self.addresses.callback, self.request, self.reply, self.addresses.callback_workspace
            )
            return status, self.reply[0], self.reply[1]
        if kind == INTEGER_WALK:
            width = np.floor(self.moves.scales[move])
            step = np.floor(2 * width * uniform(self.walker.words)) - width
            self.proposed[0] = self.current[0] + (step if step < 0 else step + 1)
            return 0, -math.log(2 * width), -math.log(2 * width)

        log_density = self._normal_step(move, offset)
        if kind == LOG_WALK:
            step, log_current = self.proposed[0], math.log(self.current[0])
            self.proposed[0] = self.current[0] * np.exp(step)
            # A step that underflows to zero could never be undone.
            backward = log_density - log_current if self.proposed[0] > 0 else -math.inf
            return 0, log_density - log_current - step, backward
        for k in range(self.moves.table[move, SIZE]):
            self.proposed[k] += self.current[k]
        return 0, log_density, log_density

    def _normal_step(self, move: int, offset: int) -> float:
        """Put the step in `proposed`, and return its log density."""
        n_noise, scale = self.moves.table[move, N_NOISE], self.moves.scales[move]
        fill_normal(self.walker.words, self.noise, n_noise)
        for k in range(self.moves.table[move, SIZE]):
            step = 0.0
            for j in range(n_noise):
                step += self.moves.shapes[offset + k * n_noise + j] * self.noise[j]
            self.proposed[k] = scale * step
        log_density = -n_noise * (np.log(scale) + _HALF_LOG_2PI)
        for j in range(n_noise):
            log_density -= 0.5 * self.noise[j] ** 2
        return float(log_density)
