"""Explicit Runge-Kutta methods, as data."""

from functools import cache
from typing import NamedTuple

import numpy as np


class Tableau(NamedTuple):
    order: int
    error_order: int
    nodes: np.ndarray
    matrix: np.ndarray  # row s weighs the earlier stages for stage s
    result_stage: int  # this stage's row gives the step's result, so its slope starts the next step
    errors: np.ndarray  # the error estimate's weights; then those of a cruder one that tempers it
    dense: np.ndarray  # column k weighs the stages for the power k + 1 of the fraction of the step


def _lower_triangle(*rows: list[float]) -> np.ndarray:
    return np.array([row + [0.0] * (len(rows) + 1 - len(row)) for row in ([], *rows)])


def _with_bump(matrix: np.ndarray, result_stage: int, bumps: np.ndarray) -> np.ndarray:
    """Cubic Hermite interpolation, plus terms x²(1 - x)², x³(1 - x)², x³(1 - x)³, ... with these weights."""
    first, last, change = *np.eye(len(matrix))[[0, result_stage]], matrix[result_stage]
    x = np.polynomial.Polynomial([0, 1])
    dense, basis = np.zeros((len(matrix), 3 + len(bumps))), x
    for k, weights in enumerate([change, first - change, 2 * change - first - last, *bumps]):
        dense[:, : k + 1] += np.outer(weights, np.asarray(basis.coef[1:], float))
        basis = basis * (x if k % 2 else 1 - x)
    return dense


def _tableau(
    order: int,
    error_order: int,
    matrix: np.ndarray,
    result_stage: int,
    errors: list[np.ndarray],
    bumps: np.ndarray,
) -> Tableau:
    padded = np.array([np.pad(weights, (0, len(matrix) - len(weights))) for weights in errors])
    return Tableau(
        order,
        error_order,
        matrix.sum(axis=1),
        matrix,
        result_stage,
        padded,
        _with_bump(matrix, result_stage, bumps),
    )


def _bogacki_shampine() -> Tableau:
    matrix = _lower_triangle([1 / 2], [0, 3 / 4], [2 / 9, 1 / 3, 4 / 9])
    return _tableau(3, 2, matrix, 3, [matrix[3] - [7 / 24, 1 / 4, 1 / 3, 1 / 8]], np.zeros((0, 4)))


def _dormand_prince_5() -> Tableau:
    matrix = _lower_triangle(
        [1 / 5],
        [3 / 40, 9 / 40],
        [44 / 45, -56 / 15, 32 / 9],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    )
    embedded = [5179 / 57600, 0, 7571 / 16695, 393 / 640, -92097 / 339200, 187 / 2100, 1 / 40]
    bump = [
        -12715105075 / 11282082432, 0, 87487479700 / 32700410799, -10690763975 / 1880347072,
        701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423,
    ]  # fmt: skip
    return _tableau(5, 4, matrix, 6, [matrix[6] - embedded], np.array([bump]))


def _dormand_prince_8() -> Tableau:
    """Its two hundred coefficients are read from SciPy, which anyone who asks for it has imported."""
    from scipy.integrate import DOP853

    matrix = np.zeros((16, 16))
    matrix[:12, :12], matrix[12, :12], matrix[13:] = DOP853.A, DOP853.B, DOP853.A_EXTRA
    return _tableau(8, 7, matrix, 12, [DOP853.E5, DOP853.E3], DOP853.D)


_BUILDERS = {"RK23": _bogacki_shampine, "RK45": _dormand_prince_5, "DOP853": _dormand_prince_8}
METHODS = tuple(_BUILDERS)
tableau = cache(lambda name: _BUILDERS[name]())
