"""Sums of coefficients times atoms, in the compiled subset.

An atom is a node of a tape that depends on the scales alone. Atom 0 is the number one.
"""

from typing import NamedTuple

import numpy as np

from cobnut.compiler.structure.tape import ADDING, LEFT, MULTIPLYING, OPERAND, RIGHT, SITE, VALUE, Tape

# A list is searched only this far. A key that then stands twice costs time, and changes no sum.
_SEARCHED = 16


class Lists(NamedTuple):
    """Linked lists of keys with coefficients. Entry 0 ends a list, and the last takes any overflow."""

    heads: np.ndarray
    keys: np.ndarray
    following: np.ndarray
    coefficients: np.ndarray
    used: np.ndarray  # one integer

    @staticmethod
    def new(n_lists: int, room: int) -> "Lists":
        keys, following = np.empty((2, room), np.int64)
        return Lists(np.zeros(n_lists, np.int64), keys, following, np.empty(room), np.zeros(1, np.int64))

    def is_full(self) -> bool:
        return bool(self.used[0] == len(self.keys) - 1)

    def entry(self, owner: int, key: int) -> int:
        """A new one has a coefficient of zero."""
        at, steps = self.heads[owner], 0
        while at != 0 and self.keys[at] != key:
            steps += 1
            at = self.following[at] if steps < _SEARCHED else 0
        if at == 0:
            at = min(self.used[0] + 1, len(self.keys) - 1)
            self.used[0], self.keys[at], self.coefficients[at] = at, key, 0.0
            self.following[at] = self.heads[owner] if self.heads[owner] != at else 0
            self.heads[owner] = at if not self.is_full() else self.heads[owner]
        return int(at)

    def add(self, owner: int, key: int, coefficient: float) -> None:
        self.coefficients[self.entry(owner, key)] += coefficient

    def hashed(self, key: int) -> int:
        """The list for a key, where all the lists make one table."""
        return key % len(self.heads)

    def length(self, owner: int) -> int:
        at, count = self.heads[owner], 0
        while at != 0:
            at, count = self.following[at], count + 1
        return count


class Atoms:
    """Makes new atoms at the end of a tape."""

    def __init__(self, tape: Tape, products: Lists) -> None:
        self.links, self.numbers, self.products = tape.links, tape.numbers, products
        self.end = np.full(1, tape.size)
        self.numbers[0, VALUE] = 1.0

    def is_full(self) -> bool:
        return bool(self.end[0] == len(self.links) - 1)

    def value(self, atom: int) -> float:
        return float(self.numbers[atom, VALUE])

    def _new(self, site: int, left: int, left_value: float, right: int, right_value: float) -> int:
        at = int(self.end[0])
        self.end[0] = min(at + 1, len(self.links) - 1)
        self.links[at, SITE], self.links[at, LEFT], self.links[at, RIGHT] = site, left, right
        self.numbers[at, OPERAND], self.numbers[at, OPERAND + 1] = left_value, right_value
        self.numbers[at, VALUE] = left_value + right_value if site == ADDING else left_value * right_value
        return at

    def times(self, a: int, b: int) -> int:
        if a == 0 or b == 0:
            return a + b
        key = max(a, b) * len(self.links) + min(a, b)
        at = self.products.entry(self.products.hashed(key), key)
        if self.products.coefficients[at] == 0:
            self.products.coefficients[at] = self._new(MULTIPLYING, a, self.value(a), b, self.value(b))
        return int(self.products.coefficients[at])

    def plus(self, total: int, coefficient: float, atom: int) -> int:
        """`total` is an atom, or 0 at the start of a sum."""
        term = self._new(MULTIPLYING, 0, coefficient, atom, self.value(atom))
        return term if total == 0 else self._new(ADDING, total, self.value(total), term, self.value(term))
