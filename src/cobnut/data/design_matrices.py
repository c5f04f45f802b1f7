"""A formula's terms as columns: R's contrasts for factors, its bases for curves, and their products."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

MAX_CELLS = 10**9
_SPLINES_PER_CURVE, _MOST_SPARE, _GRID_SHARE = 4, 120, 0.05
_ALIASED = 1e-7  # R's tolerance: the share of a column that the earlier columns must leave unexplained
_ROUNDING = 1e-13
Basis = Callable[[np.ndarray], np.ndarray]  # from a column to several, with NaN where it is missing


class Coding(NamedTuple):
    """A row for each level of a factor, and a column for each of `suffixes`."""

    matrix: np.ndarray
    suffixes: list[str]


def indicators(levels: Sequence[object]) -> Coding:
    return Coding(np.eye(len(levels)), [f"[{level}]" for level in levels])


def treatment(levels: Sequence[object], base: int = 0) -> Coding:
    suffixes = [f"[T.{level}]" for k, level in enumerate(levels) if k != base]
    return Coding(np.delete(np.eye(len(levels)), base, axis=1), suffixes)


def sum_to_zero(levels: Sequence[object]) -> Coding:
    count = len(levels) - 1
    return Coding(np.vstack([np.eye(count), -np.ones(count)]), [f"[S.{level}]" for level in levels[:-1]])


def helmert(levels: Sequence[object]) -> Coding:
    rows, columns = np.ogrid[: len(levels), 1 : len(levels)]
    return Coding(
        np.where(rows < columns, -1.0, columns * (rows == columns)), [f"[H.{x}]" for x in levels[1:]]
    )


def trends(levels: Sequence[object]) -> Coding:
    """Linear, quadratic and so on: R's choice for an ordered factor."""
    steps = np.arange(float(len(levels)))
    names = [".L", ".Q", ".C", *(f"^{k}" for k in range(4, len(levels)))]
    return Coding(
        orthogonal_polynomials(recurrence(steps, len(levels) - 1))(steps),
        [f"[{x}]" for x in names[: len(levels) - 1]],
    )


def recurrence(fitted: np.ndarray, degree: int) -> np.ndarray:
    """Of polynomials orthonormal on these values: their count and centre, then two numbers a degree."""
    if not 0 < degree < len(np.unique(fitted)):
        raise ValueError(
            f"its degree must be from 1 to {len(np.unique(fitted)) - 1}, one less than its distinct values"
        )
    centre, steps = fitted.mean(), []
    x, length = fitted - centre, 0.0
    before, current = np.zeros(len(x)), np.full(len(x), len(x) ** -0.5)
    for _ in range(degree):
        shift = x @ current**2
        following = (x - shift) * current - length * before
        steps += [shift, length := float(np.linalg.norm(following))]
        before, current = current, following / length
    return np.array([len(x), centre, *steps])


def orthogonal_polynomials(learnt: np.ndarray) -> Basis:
    """From their `recurrence`."""
    (count, centre), shifts, norms = learnt[:2], learnt[2::2], learnt[3::2]

    def basis(values: np.ndarray) -> np.ndarray:
        columns = [np.zeros(len(values)), np.full(len(values), count**-0.5)]
        for shift, back, norm in zip(shifts, [0.0, *norms], norms, strict=False):
            columns.append(((values - centre - shift) * columns[-1] - back * columns[-2]) / norm)
        return np.column_stack(columns[2:])

    return basis


def knots_for(
    fitted: np.ndarray, count: int, given: np.ndarray | None, ends: np.ndarray | None
) -> np.ndarray:
    """With the two ends."""
    low, high = (fitted.min(), fitted.max()) if ends is None else sorted(ends)
    if given is None:
        if count < 0:
            raise ValueError(f"df is too small by {-count}")
        given = np.quantile(fitted[(fitted >= low) & (fitted <= high)], np.linspace(0, 1, count + 2)[1:-1])
    if not (low < high and np.all((low < given) & (given < high))):
        raise ValueError("its knots must lie strictly between its ends. Ask for fewer, or give knots=")
    return np.concatenate([[low], np.sort(given), [high]])


def b_splines(knots: np.ndarray, degree: int, intercept: bool) -> Basis:
    """R's `bs`. Beyond its ends, the outer pieces go on."""
    from scipy.interpolate import BSpline

    every = np.pad(knots, degree, "edge")
    splines = BSpline(every, np.eye(len(every) - degree - 1)[:, 1 - intercept :], degree)
    return lambda values: np.asarray(splines(values))


def natural_splines(knots: np.ndarray, intercept: bool) -> Basis:
    """R's `ns`: cubic, and straight beyond its ends."""
    from scipy.interpolate import BSpline

    every = np.pad(knots, 3, "edge")
    splines = BSpline(every, np.eye(len(every) - 4)[:, 1 - intercept :], 3)
    without_bend = np.linalg.qr(splines(every[[0, -1]], nu=2).T, mode="complete")[0][:, 2:]

    def basis(values: np.ndarray) -> np.ndarray:
        inside = np.clip(values, every[0], every[-1])
        return np.asarray(
            (splines(inside) + (values - inside)[:, None] * splines(inside, nu=1)) @ without_bend
        )

    return basis


def wiggles(fitted: np.ndarray, size: int) -> Basis:
    """The `size - 2` curves that best stand for a spline's departures from a straight line.

    Those are the principal components, over the fitted values, of a far richer P-spline whose second
    differences are independent. Standard normal coefficients give a curve with a mean square of 1 there.
    """
    from scipy.interpolate import BSpline

    if size < 4 or len(np.unique(fitted)) < 3:
        raise ValueError("it needs k of at least 4, and three distinct values")
    low, high, count = fitted.min(), fitted.max(), min(_SPLINES_PER_CURVE * size, size + _MOST_SPARE)
    knots, own = np.arange(-3.0, count + 1) / (count - 3), (fitted - low) / (high - low)

    def products(x: np.ndarray) -> np.ndarray:
        splines = BSpline.design_matrix(x, knots, 3)
        return np.asarray((splines.T @ splines).toarray() / len(x))

    # An even grid settles the curves where the data leave gaps.
    of_data = products(own)
    both = of_data + _GRID_SHARE * products(np.linspace(0, 1, 2 * count))
    lines, curves = np.vander(np.linspace(-1, 1, count), 2), np.linalg.pinv(np.diff(np.eye(count), 2, axis=0))
    curves -= lines @ np.linalg.lstsq(lines.T @ of_data @ lines, lines.T @ of_data @ curves)[0]
    curves = curves @ np.linalg.eigh(curves.T @ both @ curves)[1][:, : 1 - size : -1]
    # Each starts above zero, so that a saved fit finds the same curves on any machine.
    curves *= np.copysign(1.0, curves[0]) / np.sqrt(np.sum(curves * (of_data @ curves)))
    spline = BSpline(knots, curves, 3)

    def basis(values: np.ndarray) -> np.ndarray:
        inside = np.clip(x := (values - low) / (high - low), 0, 1)  # it goes straight on beyond the ends
        return np.asarray(spline(inside) + (x - inside)[:, None] * spline(inside, nu=1))

    return basis


def independent_columns(x: np.ndarray, triangle: np.ndarray) -> list[int]:
    """From left to right, so that the later of two aliased columns goes, as in R.

    `triangle` is the R factor of `x`, whose columns are centred first if it has an intercept.
    """
    floors = np.maximum(_ALIASED * np.linalg.norm(triangle, axis=0), _ROUNDING * np.linalg.norm(x, axis=0))
    kept: list[int] = []
    basis = np.empty_like(triangle, order="F")
    for position, column in enumerate(triangle.T):
        spanned = basis[:, : len(kept)]
        for _ in range(2):  # a second pass restores the orthogonality that rounding takes from the first
            column = column - spanned @ (spanned.T @ column)
        if (length := np.linalg.norm(column)) > floors[position]:
            basis[:, len(kept)] = column / length
            kept.append(position)
    return kept


class Encoding(NamedTuple):
    """Numbers have `suffixes`, one for each of their columns. A factor has `levels` and `contrasts`."""

    suffixes: list[str]
    levels: Sequence[object] = ()
    contrasts: Coding | None = None


class Design:
    """As in R, a factor has contrasts in a term if the rest of that term is part of an earlier one."""

    def __init__(
        self, terms: Sequence[Sequence[str]], has_intercept: bool, variables: Mapping[str, Encoding]
    ) -> None:
        self.has_intercept = spans_the_mean = has_intercept
        self.codings: list[dict[str, Coding | None]] = []
        self.names = ["Intercept"] * has_intercept
        for position, term in enumerate(terms):
            codings: dict[str, Coding | None] = {}
            for name in term:
                own, rest = variables[name], set(term) - {name}
                is_spanned = not rest or any(rest <= set(earlier) for earlier in terms[:position])
                codings[name] = (
                    own.contrasts
                    if is_spanned and spans_the_mean
                    else own.contrasts and indicators(own.levels)
                )
                spans_the_mean = spans_the_mean or own.contrasts is not None
            self.codings.append(codings)
            suffixes = [[n + s for s in (coding or variables[n]).suffixes] for n, coding in codings.items()]
            if len(self.names) + np.prod([len(each) for each in suffixes], dtype=float) > MAX_CELLS**0.5:
                raise ValueError(f"{':'.join(term)} makes more than {int(MAX_CELLS**0.5):,} coefficients.")
            self.names += reduce(lambda first, then: [f"{a}:{b}" for b in then for a in first], suffixes)

    def matrix(self, values: Mapping[str, np.ndarray], n_rows: int) -> np.ndarray:
        """From the columns of each number, and the position of each factor's level."""
        if n_rows * len(self.names) > MAX_CELLS:
            raise ValueError(
                f"{n_rows:,} rows by {len(self.names):,} coefficients is more than {MAX_CELLS:,} cells."
            )
        blocks = [np.ones((n_rows, int(self.has_intercept)))]
        for codings in self.codings:
            parts = [
                coding.matrix[values[name]] if coding else values[name] for name, coding in codings.items()
            ]
            blocks.append(
                reduce(
                    lambda a, b: (a[:, None, :] * b[:, :, None]).reshape(n_rows, a.shape[1] * b.shape[1]),
                    parts,
                )
            )
        return np.hstack(blocks)
