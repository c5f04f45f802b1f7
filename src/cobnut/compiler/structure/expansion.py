"""The quadratic in the other inputs that a recorded function is near, whatever its scales are.

Sums and products are followed exactly. Every other operation on those inputs is replaced by its own
parabola about the value that its operand had. So a normal density is exact, however it was written, and a
likelihood is fixed as a function of its linear predictor, whichever inputs make that up.

Three rules keep the quadratic concave, where the plain Hessian need not be:

- Curvature under a square is left out, which is the Gauss-Newton approximation.
- So is curvature over squares, as in Student's t, which gives the weights of reweighted least squares.
- What is left is summed over each chain of functions of one value, and left out unless the sum is concave.

A parabola is poor where a scale acts between two curved functions, as a dispersion does in a likelihood. Such
a term keeps the scales that were recorded.
"""

from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.kernel import sparse_kernel
from cobnut.compiler.structure.sums import Atoms, Lists
from cobnut.compiler.structure.tape import (
    ABSOLUTE,
    CURVATURE,
    CURVED,
    FORM,
    LEFT,
    OPERAND,
    PRODUCT,
    RIGHT,
    SLOPE,
    VALUE,
    Tape,
)

CONSTANT, ATOM, MOVING = range(3)  # a node depends on no input, on scales alone, or on others too
OFFSET = 0  # a column of the quadratic that stands for the number one, as the others do for inputs
MOST_WIDE = 8
_WIDE = 128  # columns. A sum of more becomes one column of its own, so that it fills no matrix in
_MOST_PAIRS, _HOPELESS = 1 << 20, 1 << 60  # in one product; and the steps that more count for
_LONG = 16  # terms
_MOST_TERMS = 6  # of a polynomial in the scales; a longer one is made one atom
_MOST_SUMMED = 16  # the same, where its length is not going to be squared
_FINE, _NO_ROOM, _TOO_DENSE = range(3)


class _Nodes:
    """What each node is, in one pass up the tape and one down."""

    def __init__(self, tape: Tape, is_scale: np.ndarray) -> None:
        self.links, self.numbers, size = tape.links, tape.numbers, tape.size
        self.kind = np.zeros(size, np.int64)
        # An atom is `factor` times `root`. A moving node is a function of `root`, with the slope `factor`.
        self.root, self.factor = np.arange(size), np.ones(size)
        self.line = np.arange(size)  # of which it is a linear function
        self.is_of_squares = np.zeros(size, bool)
        self.is_bent = np.zeros(size, bool)  # a curved function lies between it and its root
        self.is_multiple = np.zeros(size, bool)  # of such a function, with nothing added
        self.is_late = np.zeros(size, bool)  # an atom has joined it since such a function
        self.is_frozen = np.zeros(size, bool)  # it is taken at the recorded scales
        self.bend = np.zeros(size)  # half the second derivative in the one operand, or that between the two
        self.uses = np.zeros(size, np.int64)
        for v in range(1, tape.dim + 1):
            self.kind[v] = ATOM if is_scale[v - 1] else MOVING
        for v in range(tape.dim + 1, size):
            self._classify(v)
        self._keep_concave(tape)

    def moves(self, v: int, side: int) -> bool:
        return bool(self.kind[self.links[v, LEFT + side]] == MOVING)

    def is_square(self, v: int) -> bool:
        """Of a residual. An absolute value counts, since a square is put in its place."""
        a, b = self.links[v, LEFT], self.links[v, RIGHT]
        is_product = self.links[v, FORM] == PRODUCT and self.line[a] == self.line[b]
        is_residual = self.kind[a] == MOVING and not self.is_multiple[a]
        return bool(is_residual and (is_product or self.links[v, FORM] == ABSOLUTE))

    def is_scaled(self, v: int, side: int) -> bool:
        """Whether that operand is multiplied by an atom."""
        is_product = self.links[v, FORM] == PRODUCT and not self.is_frozen[v]
        return bool(is_product and self.kind[self.links[v, RIGHT - side]] == ATOM)

    def _classify(self, v: int) -> None:
        form, a, b = self.links[v, FORM], self.links[v, LEFT], self.links[v, RIGHT]
        self.kind[v] = kind = max(self.kind[a], self.kind[b])
        for column in range(SLOPE, CURVATURE + 2):  # as of the distance from a point to itself
            self.numbers[v, column] = (
                self.numbers[v, column] if abs(self.numbers[v, column]) < np.inf else 0.0
            )
        side = 0 if self.kind[a] == kind else 1
        operand, slope = self.links[v, LEFT + side], self.numbers[v, SLOPE + side]
        is_zero = slope == 0 and self.numbers[v, VALUE] == 0 and min(self.kind[a], self.kind[b]) == CONSTANT
        if is_zero and form <= PRODUCT:  # as in a sparse matrix that was written out in full
            self.kind[v] = CONSTANT
        elif kind == ATOM and self.kind[a] != self.kind[b] and form == PRODUCT:
            self.root[v], self.factor[v] = self.root[operand], slope * self.factor[operand]
        elif kind == MOVING and self.kind[a] != self.kind[b]:
            self.root[v], self.factor[v] = self.root[operand], slope * self.factor[operand]
            self.is_of_squares[v] = self.is_of_squares[operand] or self.is_square(v)
            self.is_bent[v] = self.is_bent[operand] or form == CURVED
            has_atom = min(self.kind[a], self.kind[b]) == ATOM
            self.is_late[v] = self.is_late[operand] or (has_atom and self.is_bent[v])
            if self.is_square(v):
                self.bend[v] = 1.0
            elif form != CURVED:
                self.line[v], value = self.line[operand], self.numbers[v, VALUE]
                added = value - slope * self.numbers[operand, VALUE]
                self.is_multiple[v] = self.is_multiple[operand] and abs(added) <= 1e-12 * abs(value)
            elif not self.is_of_squares[v]:
                self.bend[v], self.is_multiple[v] = 0.5 * self.numbers[v, CURVATURE + side], True
                self.is_frozen[v] = self.is_late[v]
        elif kind == MOVING:
            if self.root[a] == self.root[b]:
                self.root[v], self.is_bent[v] = self.root[a], self.is_bent[a] or self.is_bent[b]
                self.is_late[v] = self.is_late[a] or self.is_late[b]
                self.factor[v] = slope * self.factor[a] + self.numbers[v, SLOPE + 1] * self.factor[b]
            self.is_of_squares[v] = self.is_square(v) or (self.is_of_squares[a] and self.is_of_squares[b])
            self.bend[v] = 1.0 if form == PRODUCT else 0.0

    def bent(self, v: int, side: int) -> int:
        """Of a node with a `bend`: its two moving operands, or twice the one."""
        return int(self.links[v, LEFT + side] if self.moves(v, side) else self.links[v, RIGHT - side])

    def _keep_concave(self, tape: Tape) -> None:
        adjoint, net = np.zeros(tape.size), np.zeros(tape.size)
        is_inner = np.zeros(tape.size, bool)  # some curved function is taken of it
        adjoint[tape.result] = 1.0
        for v in range(tape.size - 1, tape.dim, -1):
            if self.kind[v] == MOVING:
                a, b = self.bent(v, 0), self.bent(v, 1)
                if self.root[a] == self.root[b]:
                    net[self.root[a]] += adjoint[v] * self.bend[v] * self.factor[a] * self.factor[b]
                passed = 0.0 if self.is_square(v) else adjoint[v]
                for side in range(2):
                    operand = self.links[v, LEFT + side]
                    adjoint[operand] += passed * self.numbers[v, SLOPE + side]
                    self.is_frozen[operand] |= self.is_frozen[v] and self.is_late[operand]
                    is_inner[operand] |= is_inner[v] or self.bend[v] != 0
        # From here on `uses` counts those of a node's linear form: twice if it is to be kept.
        for v in range(tape.size - 1, tape.dim, -1):
            if self.kind[v] == MOVING:
                a, b = self.bent(v, 0), self.bent(v, 1)
                is_kept = net[self.root[a]] < 0 if self.root[a] == self.root[b] else not is_inner[v]
                if not (is_kept and abs(adjoint[v] * self.bend[v]) > 0):
                    self.bend[v] = 0.0
                for side in range(2):
                    self.uses[self.links[v, LEFT + side]] += 2 if self.bend[v] != 0 else min(self.uses[v], 1)


class _Room(NamedTuple):
    products: Lists
    adjoints: Lists  # for each node. A key is twice an atom, and one more if the path passes a square
    row: Lists  # for each column, while a linear form is collected
    terms: Lists
    forms: np.ndarray  # the column and the atom of each term of each linear form
    form_coefficients: np.ndarray
    wide: np.ndarray  # the coefficients of each wide sum


class _Expansion:
    def __init__(self, tape: Tape, is_scale: np.ndarray, room: _Room, is_rough: bool) -> None:
        self.tape, self.room, self.is_rough = tape, room, is_rough
        self.nodes, self.atoms = _Nodes(tape, is_scale), Atoms(tape, room.products)
        self.n_columns = tape.dim + 1 + MOST_WIDE
        self.starts, self.ends = np.zeros(tape.size, np.int64), np.zeros(tape.size, np.int64)
        self.columns = np.empty(self.n_columns, np.int64)  # those of the form in hand
        self.pending, self.pending_coefficients = np.empty((tape.size, 2), np.int64), np.empty(tape.size)
        self.counts = np.zeros(3, np.int64)  # of those columns, of the terms of all forms, and of wide sums

    def add_term(self, one: int, other: int, atom: int, coefficient: float) -> None:
        key = (max(one, other) * self.n_columns + min(one, other)) * len(self.tape.links) + atom
        self.room.terms.add(self.room.terms.hashed(key), key, coefficient)

    def _shorten(self, lists: Lists, owner: int, n_flags: int, most: int) -> None:
        """A key is an atom times `n_flags`, plus a flag. Each flag gets an atom of its own."""
        if lists.length(owner) > most:
            first, lists.heads[owner] = lists.heads[owner], 0
            for flag in range(n_flags):
                at, total = first, 0
                while at != 0:
                    if lists.keys[at] % n_flags == flag:
                        total = self.atoms.plus(total, lists.coefficients[at], lists.keys[at] // n_flags)
                    at = lists.following[at]
                if total != 0:
                    lists.add(owner, total * n_flags + flag, 1.0)

    def _through(self, v: int, side: int, atom: int, coefficient: float) -> tuple[int, float]:
        """A term, times the slope of a node in one of its moving operands."""
        if self.nodes.is_scaled(v, side):
            scale = self.tape.links[v, RIGHT - side]
            return self.atoms.times(atom, self.nodes.root[scale]), coefficient * self.nodes.factor[scale]
        return atom, coefficient * self.tape.numbers[v, SLOPE + side]

    def _square(self, v: int, at: int) -> None:
        """Put a normal in the place of the Laplace density -r |a|, with a precision that goes as r²."""
        adjoints, operand = self.room.adjoints, self.tape.numbers[v, OPERAND]
        atom, coefficient = adjoints.keys[at] // 2, adjoints.coefficients[at]
        adjoints.keys[at] = 2 * self.atoms.times(atom, atom)
        rate = abs(coefficient * self.atoms.value(atom))
        adjoints.coefficients[at] = -0.5 * coefficient * coefficient / (1.0 + rate * abs(operand))
        self.tape.numbers[v, SLOPE] = 2.0 * operand

    def pull_back(self) -> None:
        """The derivative of the result by each node, as a polynomial in the scales."""
        adjoints, nodes, tape = self.room.adjoints, self.nodes, self.tape
        adjoints.add(tape.result, 0, 1.0)
        for v in range(tape.size - 1, 0, -1):
            if nodes.kind[v] == MOVING:
                is_absolute = tape.links[v, FORM] == ABSOLUTE and nodes.bend[v] != 0
                self._shorten(adjoints, v, 2, 1 if is_absolute else _MOST_SUMMED)
                at = adjoints.heads[v]
                while at != 0:
                    if nodes.is_frozen[v]:
                        adjoints.coefficients[at] *= self.atoms.value(adjoints.keys[at] // 2)
                        adjoints.keys[at] %= 2
                    elif is_absolute and adjoints.keys[at] % 2 == 0:
                        self._square(v, at)
                    atom, coefficient = adjoints.keys[at] // 2, adjoints.coefficients[at]
                    flag = 1 if nodes.is_square(v) else adjoints.keys[at] % 2
                    if v <= tape.dim:
                        self.add_term(v, OFFSET, atom, coefficient)
                    for side in range(2):
                        if nodes.moves(v, side):
                            passed, weight = self._through(v, side, atom, coefficient)
                            adjoints.add(tape.links[v, LEFT + side], 2 * passed + flag, weight)
                    at = adjoints.following[at]

    def _collect(self, column: int, atom: int, coefficient: float) -> None:
        if self.room.row.heads[column] == 0 and not self.room.row.is_full():
            self.columns[self.counts[0]] = column
            self.counts[0] += 1
        self.room.row.add(column, atom, coefficient)

    def _keep(self, column: int, atom: int, coefficient: float) -> None:
        at = self.counts[1]
        self.room.forms[at, 0], self.room.forms[at, 1] = column, atom
        self.room.form_coefficients[at] = coefficient
        self.counts[1] = min(at + 1, len(self.room.forms) - 1)

    def linear_form(self, node: int) -> None:
        """How far a node is from its recorded value. Nodes that have no other use are passed through."""
        nodes, tape, room = self.nodes, self.tape, self.room
        self.pending[0, 0], self.pending[0, 1], self.pending_coefficients[0] = node, 0, 1.0
        n_pending = 1
        while n_pending > 0:
            n_pending -= 1
            v, atom = self.pending[n_pending, 0], self.pending[n_pending, 1]
            coefficient = self.pending_coefficients[n_pending]
            if v <= tape.dim:
                self._collect(v, atom, coefficient)
            elif v != node and nodes.uses[v] > 1:
                for k in range(self.starts[v], self.ends[v]):
                    product = self.atoms.times(atom, room.forms[k, 1])
                    self._collect(room.forms[k, 0], product, coefficient * room.form_coefficients[k])
            else:
                for side in range(2):
                    operand = tape.links[v, LEFT + side]
                    if nodes.kind[operand] == MOVING:
                        passed, weight = self._through(v, side, atom, coefficient)
                        self.pending[n_pending, 0], self.pending[n_pending, 1] = operand, passed
                        self.pending_coefficients[n_pending] = weight
                        n_pending += weight != 0
                    elif nodes.kind[operand] == ATOM and not nodes.is_frozen[v]:
                        weight = coefficient * tape.numbers[v, SLOPE + side]
                        product = self.atoms.times(atom, nodes.root[operand])
                        self._collect(OFFSET, product, weight * nodes.factor[operand])
                        self._collect(OFFSET, atom, -weight * tape.numbers[operand, VALUE])
        self._file(node)

    def _file(self, node: int) -> None:
        row, is_wide = self.room.row, self.counts[0] > _WIDE and not self.is_rough
        if is_wide:  # and its terms share their scale, as those of a row of a Cholesky factor do not
            middle = self.counts[0] // 2
            is_wide = (
                row.keys[row.heads[self.columns[middle]]] == row.keys[row.heads[self.columns[middle + 1]]]
            )
        self.starts[node] = self.counts[1]
        for k in range(self.counts[0]):
            column = self.columns[k]
            if not is_wide:
                self._shorten(row, column, 1, _MOST_SUMMED if column == OFFSET else _MOST_TERMS)
            at, row.heads[column] = row.heads[column], 0
            while at != 0:
                if is_wide:
                    value = row.coefficients[at] * self.atoms.value(row.keys[at])
                    self.room.wide[min(self.counts[2], MOST_WIDE), column] += value
                elif row.coefficients[at] != 0:
                    self._keep(column, row.keys[at], row.coefficients[at])
                at = row.following[at]
        if is_wide:
            self._keep(self.tape.dim + 1 + min(self.counts[2], MOST_WIDE - 1), 0, 1.0)
            self.counts[2] += 1
        self.ends[node], self.counts[0] = self.counts[1], 0
        row.used[0] = row.used[0] if row.is_full() else 0

    def add_curvature(self, v: int) -> int:
        """Gives the number of terms added."""
        adjoints, forms, coefficients = self.room.adjoints, self.room.forms, self.room.form_coefficients
        a, b = self.nodes.bent(v, 0), self.nodes.bent(v, 1)
        at, count = adjoints.heads[v], 0
        is_long = min(self.ends[a] - self.starts[a], self.ends[b] - self.starts[b]) > _LONG
        only_diagonal = self.is_rough and is_long
        n_pairs = (self.ends[a] - self.starts[a]) * (self.ends[b] - self.starts[b])
        if not only_diagonal and n_pairs > _MOST_PAIRS:
            return _HOPELESS
        while at != 0 and (a == b or not only_diagonal):
            if adjoints.keys[at] % 2 == 0 and adjoints.coefficients[at] != 0:
                for i in range(self.starts[a], self.ends[a]):
                    atom = self.atoms.times(adjoints.keys[at] // 2, forms[i, 1])
                    weight = self.nodes.bend[v] * adjoints.coefficients[at] * coefficients[i]
                    first = max(self.starts[b], i + 1 - _MOST_TERMS) if only_diagonal else self.starts[b]
                    for j in range(first, i + 1 if a == b else self.ends[b]):
                        one, other = forms[i, 0], forms[j, 0]
                        if one + other != OFFSET and (one == other or not only_diagonal):
                            times = (2.0 if one == other else 1.0) * (2.0 if a == b and i != j else 1.0)
                            product = self.atoms.times(atom, forms[j, 1])
                            self.add_term(one, other, product, times * weight * coefficients[j])
                            count += 1
            at = adjoints.following[at]
        return count

    def is_full(self) -> bool:
        room = self.room
        lists = (
            room.products.is_full() or room.adjoints.is_full() or room.row.is_full() or room.terms.is_full()
        )
        return bool(lists or self.atoms.is_full() or self.counts[1] == len(room.forms) - 1)


@sparse_kernel
def _expand(tape: Tape, is_scale: np.ndarray, room: _Room, most_steps: int, is_rough: bool) -> int:
    expansion = _Expansion(tape, is_scale, room, is_rough)
    nodes, steps = expansion.nodes, 0
    expansion.pull_back()
    if expansion.is_full():
        return _NO_ROOM
    for v in range(1, tape.size):
        if nodes.kind[v] == MOVING:
            if nodes.uses[v] > 1:
                expansion.linear_form(v)
            if nodes.bend[v] != 0:
                steps += expansion.add_curvature(v)
            if steps > most_steps or expansion.counts[2] > MOST_WIDE:
                return _TOO_DENSE
            if expansion.is_full():
                return _NO_ROOM
        elif v > tape.dim:  # what is left of the tape is to be replayed
            for side in range(2):
                if nodes.kind[tape.links[v, LEFT + side]] == CONSTANT:
                    tape.links[v, LEFT + side] = 0
    return _FINE


class Quadratic(NamedTuple):
    """In the offsets d of the inputs from the recorded point, it is b·d - d·H·d / 2 - Σ (w·d)² / 2.

    Each term is a coefficient times an atom of `tape`. It adds to H[row, column], where row ≥ column, or
    with a column of -1 to b[row]. `wide` has a row for each w.
    """

    tape: Tape
    rows: np.ndarray
    columns: np.ndarray
    atoms: np.ndarray
    coefficients: np.ndarray
    wide: np.ndarray


_MOST_ROOM = 1 << 22


def expand(tape: Tape, is_scale: np.ndarray, most_steps: int, is_rough: bool = False) -> Quadratic | None:
    """None if it has too many terms. A step is one term, before like ones are added up.

    If `is_rough`, a long sum of inputs adds to the diagonal only, as the rows of a wide regression do.
    """
    extra = _first_room(tape)
    while True:
        if len(tape.links) < tape.size + extra:
            links, numbers = (
                np.resize(a, (tape.size + extra, a.shape[1])) for a in (tape.links, tape.numbers)
            )
            tape = tape._replace(links=links, numbers=numbers)
        size, n_columns = 4 * extra, tape.dim + 1 + MOST_WIDE
        room = _Room(
            Lists.new(_prime_below(extra), size),
            Lists.new(tape.size, size),
            Lists.new(n_columns, size),
            Lists.new(_prime_below(extra), size),
            np.empty((size, 2), np.int64),
            np.empty(size),
            np.zeros((MOST_WIDE + 1, n_columns)),
        )
        outcome = _expand(tape, is_scale, room, most_steps, is_rough)
        if outcome == _FINE:
            return _quadratic(tape, room)
        if outcome == _TOO_DENSE or extra >= _MOST_ROOM:
            return None
        extra = min(8 * extra, _MOST_ROOM)


def _first_room(tape: Tape) -> int:
    return max(tape.size // 2, 1 << 12)


def _prime_below(limit: int) -> int:
    """Keys are regular, so a table whose size had a small factor would leave most of its lists empty."""
    divisors = np.arange(2, int(limit**0.5) + 1)
    return next(n for n in range(limit - 1, 1, -1) if (n % divisors).all())


def _quadratic(tape: Tape, room: _Room) -> Quadratic:
    used, dim = slice(1, room.terms.used[0] + 1), tape.dim
    places, atoms = np.divmod(room.terms.keys[used], len(tape.links))
    rows, columns = np.divmod(places, dim + 1 + MOST_WIDE)
    coefficients = np.where(columns == OFFSET, 1.0, -1.0) * room.terms.coefficients[used]
    # A wide sum counts where it is squared by itself. Where it is taken from each of its terms, as their mean
    # is, that changes the curvature in one direction only, and it is left out.
    wide = []
    for row in sorted(set(rows[rows > dim].tolist())):
        own, sum_ = rows == row, room.wide[row - dim - 1]
        weight = (coefficients * tape.numbers[atoms, VALUE])[own & (columns == row)].sum()
        if weight > 0 and {OFFSET, row}.issuperset(columns[own].tolist()):
            wide.append(np.sqrt(weight) * sum_[1 : dim + 1])
    kept = rows <= dim
    terms = rows[kept] - 1, columns[kept] - 1, atoms[kept], coefficients[kept]
    return Quadratic(tape, *terms, np.reshape(wide, (len(wide), dim)))
