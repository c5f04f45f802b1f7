"""Microseconds for a gradient through dense linear algebra, and in brackets for NumPy's value alone.

OPENBLAS_NUM_THREADS=1 python benchmarks/linear_algebra.py
"""

import numpy as np
from harness import best_time, figure, native_time, print_table
from scipy import linalg

from cobnut.compiler.program import Program

ORDERS = (20, 44, 90, 300)
POINT = np.array([0.1, 0.2, -0.3])


def functions(n):
    rng = np.random.default_rng(0)
    times, y, stack = rng.uniform(0, 10, n), rng.normal(size=n), rng.normal(size=(8, n, n))
    squares = np.subtract.outer(times, times) ** 2

    def covariance(x):
        return np.exp(x[0] - squares * np.exp(x[1])) + np.exp(x[2]) * np.eye(n)

    def cho_solve(x):
        factor = np.linalg.cholesky(covariance(x))
        return y @ linalg.cho_solve((factor, True), y) / 2 + np.log(np.diag(factor)).sum()

    def two_solves(x):
        factor = np.linalg.cholesky(covariance(x))
        return y @ np.linalg.solve(factor.T, np.linalg.solve(factor, y)) / 2 + np.log(np.diag(factor)).sum()

    def einsum(x):
        return np.sum(np.einsum("bij,jk->bik", stack, covariance(x)) ** 2)

    def qr(x):
        return np.sum(np.linalg.qr(covariance(x))[1] ** 2 * squares)

    return cho_solve, two_solves, einsum, qr


def cell(function):
    compiled, plain = native_time(Program(function, 3), POINT), best_time(lambda: function(POINT))
    return f"{figure(1e6 * compiled)} ({figure(1e6 * plain)})"


if __name__ == "__main__":
    header = ["Order", *(function.__name__ for function in functions(1))]
    print_table(header, [[str(n), *map(cell, functions(n))] for n in ORDERS])
