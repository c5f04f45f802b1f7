"""Which inputs are scales: those that multiply others, and are not themselves one of a scaled group.

Sets of inputs are kept in one word, with a bit for each input modulo `_BITS`. That is enough to tell few from
many, and a wrong guess costs only speed.
"""

import numpy as np

from cobnut.compiler.runtime.intrinsics import shift_left
from cobnut.compiler.runtime.kernel import sparse_kernel
from cobnut.compiler.structure.tape import CURVED, FORM, LEFT, PRODUCT, RIGHT, SITE, Tape

_BITS = 62
_LOPSIDED = 3  # times as many uses, or times fewer inputs, than the other factor has
_GROUP = 8  # inputs under a single product, as in a sum of squares


def _count(word: int) -> int:
    count = 0
    while word != 0:
        word &= word - 1
        count += 1
    return count


class _Products:
    def __init__(self, tape: Tape) -> None:
        self.links, size = tape.links, tape.size
        # The inputs of each node, and those that reach it by sums and products alone.
        self.inputs, self.plain = np.zeros(size, np.int64), np.zeros(size, np.int64)
        # The node of which each is a constant multiple, plus a constant; and its products with its like.
        self.base, self.uses = np.zeros(size, np.int64), np.zeros(size, np.int64)
        for v in range(1, tape.dim + 1):
            self.inputs[v], self.plain[v], self.base[v] = (
                shift_left(1, v % _BITS),
                shift_left(1, v % _BITS),
                v,
            )
        for v in range(tape.dim + 1, size):
            form, a, b = self.links[v, FORM], self.links[v, LEFT], self.links[v, RIGHT]
            self.inputs[v] = self.inputs[a] | self.inputs[b]
            self.plain[v] = 0 if form == CURVED else self.plain[a] | self.plain[b]
            self.base[v] = self.base[a + b] if form < CURVED and a * b == 0 else v
            if self.is_product(v) and (self.plain[a] == 0) == (self.plain[b] == 0):
                self.uses[self.base[a]] += 1
                self.uses[self.base[b]] += 1

    def is_product(self, v: int) -> bool:
        a, b = self.links[v, LEFT], self.links[v, RIGHT]
        moves = self.inputs[a] != 0 and self.inputs[b] != 0
        return bool(self.links[v, FORM] == PRODUCT and moves and self.base[a] != self.base[b])

    def scales(self, a: int, b: int) -> bool:
        """Whether, in the product of these two, the first is the scale."""
        if (self.plain[a] == 0) != (self.plain[b] == 0):
            return bool(self.plain[a] == 0)
        uses, others = self.uses[self.base[a]], self.uses[self.base[b]]
        if max(uses, others) >= _LOPSIDED * min(uses, others):
            return bool(uses > others)
        return bool(self.plain[a] == 0 and _count(self.inputs[b]) >= _LOPSIDED * _count(self.inputs[a]))


@sparse_kernel
def mark_scales(tape: Tape, n_sites: int, is_scale: np.ndarray, is_scaled: np.ndarray) -> None:
    """For each input, whether it goes into a scale, and whether it is one of a group with a common scale."""
    products, links, size = _Products(tape), tape.links, tape.size
    in_scale, grouped = np.zeros(size, np.int64), np.zeros(size, np.int64)
    scaled = np.zeros(size, np.int64)  # of a product, its other factor
    # For each site: its runs, and the inputs that any of them scaled, and that all of them did.
    runs, by_any, by_all = np.zeros(n_sites, np.int64), np.zeros(n_sites, np.int64), np.full(n_sites, -1)
    for v in range(tape.dim + 1, size):
        if products.is_product(v):
            for side in range(2):
                a, b, site = links[v, LEFT + side], links[v, RIGHT - side], links[v, SITE]
                if products.scales(a, b):
                    in_scale[a], scaled[v] = 1, b
                    runs[site] += 1
                    by_any[site] |= products.plain[b]
                    by_all[site] &= products.plain[b]
    for v in range(size - 1, tape.dim, -1):
        if scaled[v] != 0:
            site = links[v, SITE]
            is_sum = runs[site] == 1 and _count(by_any[site]) >= _GROUP
            grouped[scaled[v]] |= by_any[site] if is_sum else by_any[site] & ~by_all[site]
        for column in (LEFT, RIGHT):
            in_scale[links[v, column]] |= in_scale[v]
            grouped[links[v, column]] |= grouped[v] & products.plain[v]
    for k in range(tape.dim):
        is_scale[k], is_scaled[k] = in_scale[k + 1] != 0, grouped[k + 1] & products.plain[k + 1] != 0


def find_scales(tape: Tape, n_sites: int) -> np.ndarray:
    is_scale, is_scaled = np.zeros(tape.dim, bool), np.zeros(tape.dim, bool)
    mark_scales(tape, n_sites, is_scale, is_scaled)
    return np.asarray(is_scale & ~is_scaled)
