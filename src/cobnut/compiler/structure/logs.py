"""The log of a product, rewritten on a tape as a sum of logs.

Gamma, lognormal and similar densities take the log of an effect over a scale. A sum keeps the two apart,
and the log of a positive parameter is its own coordinate again.
"""

import math
from collections.abc import Sequence

import numpy as np

from cobnut.compiler.ir.primitives import DIV, EXP, LOG, MUL, SQRT, Primitive
from cobnut.compiler.runtime.kernel import sparse_kernel
from cobnut.compiler.structure.tape import (
    ADDING,
    CURVATURE,
    CURVED,
    FORM,
    LEFT,
    LINEAR,
    LOGGING,
    MULTIPLYING,
    OPERAND,
    RIGHT,
    SITE,
    SLOPE,
    VALUE,
    Tape,
)

_OTHER, _LOG, _EXP, _MUL, _DIV, _SQRT = range(6)
_ROLES = {LOG: _LOG, EXP: _EXP, MUL: _MUL, DIV: _DIV, SQRT: _SQRT}
_MOST_FACTORS = 8  # looked at, in one product
_ROOM = 3 * _MOST_FACTORS + 4  # nodes, for one log


class _Copy:
    def __init__(self, old: Tape, roles: np.ndarray, links: np.ndarray, numbers: np.ndarray) -> None:
        self.old, self.roles, self.links, self.numbers = old, roles, links, numbers
        self.renamed, self.end = np.arange(old.size), np.zeros(1, np.int64)
        self.factors, self.powers = np.empty(_MOST_FACTORS + 2, np.int64), np.empty(_MOST_FACTORS + 2)

    def keep(self, v: int) -> None:
        at = self.renamed[v] = self.end[0]
        self.links[at], self.numbers[at], self.end[0] = self.old.links[v], self.old.numbers[v], at + 1
        for column in (LEFT, RIGHT):
            self.links[at, column] = self.renamed[self.old.links[v, column]]

    def _new(self, site: int, left: int, right: int, constant: float) -> int:
        """The constant stands for a right operand of 0."""
        at, a = int(self.end[0]), self.numbers[left, VALUE]
        b, self.end[0] = self.numbers[right, VALUE] if right != 0 else constant, at + 1
        self.links[at, FORM], self.links[at, SITE] = CURVED if site == LOGGING else LINEAR, site
        self.links[at, LEFT], self.links[at, RIGHT] = left, right
        self.numbers[at, VALUE] = a + b if site == ADDING else a * b if site == MULTIPLYING else math.log(a)
        self.numbers[at, OPERAND], self.numbers[at, OPERAND + 1] = a, b
        self.numbers[at, SLOPE] = 1.0 if site == ADDING else b if site == MULTIPLYING else 1 / a
        self.numbers[at, SLOPE + 1], self.numbers[at, CURVATURE] = 1.0, -1 / (a * a)
        return at

    def split(self, log: int) -> None:
        old, total, n_pending, n_seen = self.old, 0, 1, 0
        self.factors[0], self.powers[0] = old.links[log, LEFT], 1.0
        while n_pending > 0:
            n_pending, n_seen = n_pending - 1, n_seen + 1
            v, power = self.factors[n_pending], self.powers[n_pending]
            role = self.roles[old.links[v, SITE]] if v > old.dim else _OTHER
            is_positive = old.numbers[v, OPERAND] > 0 and (role == _SQRT or old.numbers[v, OPERAND + 1] > 0)
            if role >= _MUL and is_positive and n_seen + n_pending + 2 <= _MOST_FACTORS:
                for side in range(2):
                    self.factors[n_pending] = old.links[v, LEFT + side]
                    self.powers[n_pending] = power * (0.5 if role == _SQRT else 1 - 2 * side * (role == _DIV))
                    n_pending += old.links[v, LEFT + side] != 0
            else:
                term = self.renamed[old.links[v, LEFT] if role == _EXP else v]
                term = term if role == _EXP else self._new(LOGGING, term, 0, 0.0)
                term = term if power == 1 else self._new(MULTIPLYING, term, 0, power)
                total = term if total == 0 else self._new(ADDING, total, term, 0.0)
        self.renamed[log] = self._new(ADDING, total, 0, old.numbers[log, VALUE] - self.numbers[total, VALUE])


@sparse_kernel
def _split_logs(
    old: Tape,
    roles: np.ndarray,
    is_split: np.ndarray,
    links: np.ndarray,
    numbers: np.ndarray,
    ends: np.ndarray,
) -> None:
    copy = _Copy(old, roles, links, numbers)
    for v in range(old.size):
        if is_split[v]:
            copy.split(v)
        else:
            copy.keep(v)
    ends[0], ends[1] = copy.end[0], copy.renamed[old.result]


def with_logs_split(tape: Tape, sites: Sequence[Primitive]) -> Tape:
    if LOG not in sites[LOGGING + 1 :]:
        return tape
    roles = np.array([_ROLES.get(kind, _OTHER) for kind in sites])
    by_node = roles[tape.links[: tape.size, SITE]]
    is_split = by_node == _LOG
    is_split[is_split] = by_node[tape.links[: tape.size, LEFT][is_split]] > _LOG
    if not is_split.any():
        return tape
    rows, ends = len(tape.links) + _ROOM * int(is_split.sum()), np.zeros(2, np.int64)
    links, numbers = np.empty((rows, tape.links.shape[1]), np.int64), np.empty((rows, tape.numbers.shape[1]))
    _split_logs(tape, roles, is_split, links, numbers, ends)
    return Tape(links, numbers, tape.dim, *ends.tolist())
