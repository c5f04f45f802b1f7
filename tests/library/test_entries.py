"""Every entry of the library's tables against the real function, in value and in gradient."""

import itertools
import math
import re

import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from library_examples import X, function_of, lines_of
from oracle import check_array, check_scalar
from scipy import special

from cobnut import CompileError
from cobnut.compiler.program import Program
from cobnut.library.numpy import elementwise
from cobnut.library.scipy import special as special_library

# These take seconds to compile, and have quicker tests elsewhere.
SOLVERS = re.compile(
    r"optimize\.|\bsi\.|solve_ivp|\.quad|pinv|lstsq|polyfit|\.roots\(|svd\(|\bsp\.|matrix\(s\)"
)
EXAMPLES = [
    pytest.param(line, marks=[pytest.mark.slow] * bool(SOLVERS.search(line)))
    for line in lines_of("examples.txt")
]
POLES = [-3.0, -2.5, -1.0, 0.0, 0.5, 1.0, 3.0, np.nan]


@pytest.mark.filterwarnings("ignore:the matrix subclass", "ignore:invalid value encountered")
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example[:40])
@pytest.mark.slow
def test_example(example, tmp_path):
    check_array(function_of(example, tmp_path), X, rtol=1e-9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("example", lines_of("edges.txt"), ids=lambda example: example[:40])
def test_edge(example, tmp_path):
    """Where there is no derivative to compare, and where the real function raises."""
    function = function_of(example, tmp_path)
    try:
        expected = np.asarray(function(X.copy()), float)
    except (ValueError, IndexError) as error:
        with pytest.raises(type(error)):
            Program(function, len(X)).value(X)
    else:
        np.testing.assert_allclose(Program(function, len(X)).value(X), expected, rtol=1e-10, strict=True)


@pytest.mark.parametrize("example", lines_of("refused.txt"), ids=lambda example: example[:40])
def test_what_would_differ_is_refused_with_its_line(example, tmp_path):
    with pytest.raises(CompileError, match=r"example_0.py., line \d"):
        Program(function_of(example, tmp_path), len(X))


def _arity(function):
    return getattr(function, "nin", 2 if function is special.comb else 1)


def _takes_integers(name):
    return name.startswith(("bitwise", "invert")) or name.endswith("shift")


def _operands(name, function):
    """Points inside the function's domain, as slices of one vector."""
    arity = _arity(function)
    if _takes_integers(name):
        return lambda x: function(
            *((x[8 * k : 8 * k + 8] * (20 - 7 * k) - 3 + 3 * k).astype(int) for k in range(arity))
        )
    shift = 1.0 if name in ("arccosh", "comb", "binom") else -2.0 if name == "ndtri_exp" else 0.0
    return lambda x: function(x[:8] + shift, *(np.roll(x, -8 * k - k // 3)[:8] for k in range(1, arity)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", elementwise.UFUNCS)
def test_ufunc(name):
    check_array(_operands(name, getattr(np, name)), X)


@pytest.mark.parametrize("name", special_library.SPECIAL)
def test_special_function(name):
    function = _operands(name, getattr(special, name))
    check_array(function, X, rtol=1e-12)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "function",
    [
        *(getattr(np, name) for name in elementwise.UFUNCS if not _takes_integers(name)),
        *(getattr(special, name) for name in special_library.SPECIAL),
    ],
    ids=lambda function: function.__name__,
)
def test_poles_infinities_and_nan(function):
    points = [*POLES, -np.inf, np.inf][: -2 if function is special.hyp1f1 else None]  # SciPy's would not end
    columns = np.array(list(itertools.product(points, repeat=_arity(function)))).T
    actual = Program(lambda x: function(*x.reshape(columns.shape)), columns.size).value(columns.ravel())
    expected = function(*columns)
    if function is special.stdtrit:  # SciPy 1.17 gives +inf at a probability of zero
        expected[(columns[0] > 0) & (columns[1] == 0)] = -np.inf
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("name", [*elementwise.MATH, "lgamma", "gamma", "erf", "erfc"])
def test_math_function(name):
    function, arity = (
        getattr(math, name),
        2 if name in ("copysign", "atan2", "pow", "fmod", "hypot", "log") else 1,
    )
    check_scalar(lambda x: function(*(x[:arity] + (name == "acosh"))) * 1.0, X[:2], hessian=True)


def test_a_banded_system_to_second_order():
    band, y = np.random.default_rng(1).normal(size=(4, 30)), np.cos(np.arange(30))
    check_scalar(
        lambda x: y @ scipy.linalg.solve_banded((1, 2), band + x[:4, None], y * x[4]), X[:5], hessian=True
    )


@pytest.mark.parametrize("shape", [(3, 8), (8, 3)])
def test_a_pseudo_inverse_that_drops_a_singular_value(shape):
    weights = np.cos(np.arange(24)).reshape(shape[::-1])
    assert np.linalg.matrix_rank(X.reshape(shape), rtol=0.25) == 2
    check_scalar(lambda x: np.sum(weights * np.linalg.pinv(x.reshape(shape), 0.25)), X)


@pytest.mark.parametrize("n", [3, 12, 70, 130])
@pytest.mark.slow
def test_factorisations_at_each_size_to_second_order(n):
    rng = np.random.default_rng(n)
    base, wobble, y = rng.normal(size=(n, n)), rng.normal(size=(n, n)) / n, rng.normal(size=(n, 13))

    def function(x):
        general = base + x[0] * wobble
        positive = general @ general.T / n + np.exp(x[1]) * np.eye(n)
        factor = np.linalg.cholesky(positive)
        sign, logarithm = np.linalg.slogdet(general)
        solved = scipy.linalg.cho_solve((factor, True), y * x[2]) + np.linalg.solve(
            positive + wobble, y + x[0]
        )
        return (
            np.sum(solved * y)
            + sign * logarithm
            + np.sum(np.log(np.diag(factor)))
            + np.linalg.eigvalsh(positive)[-1]
        )

    assert check_scalar(function, [0.3, -0.2, 0.8], hessian=True).uses_blas


def _ramp(a):
    if a < 0:
        return 0
    if a > 9:
        return 9
    return a


def _sum_below(a):
    total = 0
    while total < a:
        total += 0.3
    return total


@pytest.mark.parametrize(
    "function", [_ramp, _sum_below, lambda a: 2 * max(0, a), lambda a: a if a > 0 else 0]
)
def test_vectorize_does_not_hide_that_numpy_would_truncate(function):
    program, x = Program(lambda x: np.vectorize(function)(x), 3), np.array([0.7, -1.0, 1.2])
    np.testing.assert_allclose(program.value(x), program.function(x))
    assert program.function(x[[1, 0, 2]]).dtype == int
    with pytest.raises(ValueError, match=r"otypes=\[float\]"):
        program.value(x[[1, 0, 2]])


def test_factorials_that_no_float_can_hold():
    def poisson(x):
        return sum(k * math.log(x[0]) - math.log(math.factorial(k)) for k in counts)

    counts, x = list(range(100, 200)), np.array([2.0])
    assert Program(poisson, 1, example=x).value(x) == pytest.approx(poisson(x))
    with pytest.raises(OverflowError, match="exact remainder"):
        Program(lambda x: math.factorial(int(x[0])) % 101, 1).value([30.0])


@pytest.mark.parametrize("n", [3, 8, 50])
def test_an_asymmetric_matrix_is_read_by_the_same_triangle(n):
    def function(x):
        a, y = n * np.eye(n) + x[0] * np.sin(np.arange(n * n)).reshape(n, n), np.cos(np.arange(n))
        factors = np.linalg.cholesky(a), np.linalg.cholesky(a, upper=True), scipy.linalg.cholesky(a)
        return np.array([
            *(y @ factor @ y for factor in factors),
            y @ scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), y),
            y @ scipy.linalg.solve(a, y, assume_a="pos"),
            y @ np.linalg.eigvalsh(a, "U"),
            scipy.stats.multivariate_normal.logpdf(y, y * x[0], a),
            scipy.stats.multivariate_t.logpdf(y, y * x[0], a, 4),
        ])  # fmt: skip

    np.testing.assert_allclose(Program(function, 1).value([0.7]), function([0.7]), rtol=1e-10)
