"""What can be known of an integer before it is computed: its affine form and its bounds."""

from collections.abc import Callable, Sequence

from cobnut.compiler.ir.nodes import BOOL, INT_MAX, INT_MIN, Value

Affine = tuple[dict[Value, int], int]  # the sum of coefficient * atom, plus a constant
Bounds = tuple[int, int]
UNBOUNDED = (INT_MIN, INT_MAX)


def affine(value: Value) -> Affine:
    if value.constant is not None:
        return {}, int(value.constant)
    return value.affine or ({value: 1}, 0)


def combine(first: Affine, second: Affine, weight: int) -> Affine:
    """first + weight * second."""
    terms = dict(first[0])
    for atom, coefficient in second[0].items():
        terms[atom] = terms.get(atom, 0) + weight * coefficient
        if not terms[atom]:
            del terms[atom]
    return terms, first[1] + weight * second[1]


def least(form: Affine) -> int:
    """A lower bound that uses what a loop index is known to stay below."""
    bound = form[1] + sum(c * (atom.low if c > 0 else atom.high) for atom, c in form[0].items())
    for atom in sorted(form[0], key=lambda atom: -atom.depth):
        trips = atom.block.trips.get(atom) if atom.block else None
        coefficient = form[0][atom]
        if trips is not None and coefficient < 0 and trips.constant is None and is_exact(trips):
            last = combine(affine(trips), ({atom: 1}, 1), -1)
            return max(bound, least(combine(form, last, coefficient)))
    return bound


def is_exact(value: Value) -> bool:
    """Whether the value equals its affine form, with no chance of having wrapped around."""
    return value.affine is None or (value.low, value.high) != UNBOUNDED


def surely_at_most(small: Value, large: Value, margin: int = 0) -> bool:
    if small.high + margin <= large.low:
        return True
    exact = is_exact(small) and is_exact(large)
    return exact and least(combine(affine(large), affine(small), -1)) >= margin


def _corners(function: Callable[[int, int], int], a: Value, b: Value) -> Bounds:
    corners = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    return min(corners), max(corners)


def _floordiv(a: Value, b: Value) -> Bounds:
    return _corners(int.__floordiv__, a, b) if b.low > 0 else UNBOUNDED


_BOUNDS: dict[str, Callable[..., Bounds]] = {
    "add": lambda a, b: (a.low + b.low, a.high + b.high),
    "mul": lambda a, b: _corners(int.__mul__, a, b),
    "abs": lambda a: (0, max(-a.low, a.high)),
    "maximum": lambda a, b: _corners(max, a, b),
    "minimum": lambda a, b: _corners(min, a, b),
    "floordiv": _floordiv,
    "mod": lambda a, b: (0, max(b.high - 1, 0)) if b.low >= 0 else UNBOUNDED,
    "and": lambda a, b: (0, b.high) if b.low >= 0 else (0, a.high) if a.low >= 0 else UNBOUNDED,
    "select": lambda _, a, b: (min(a.low, b.low), max(a.high, b.high)),
    "to_int": lambda a: (0, 1) if a.type == BOOL else UNBOUNDED,
}


def bounds(name: str, operands: Sequence[Value]) -> Bounds:
    low, high = _BOUNDS[name](*operands) if name in _BOUNDS else UNBOUNDED
    return (low, high) if low >= INT_MIN and high <= INT_MAX else UNBOUNDED
