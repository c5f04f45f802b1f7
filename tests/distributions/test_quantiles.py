"""`ppf` and `isf` against SciPy's, and in the far tails against the distribution function."""

import numpy as np
import pytest
from distribution_cases import SCIPY_SHAPES
from oracle import differences
from scipy import special, stats

from cobnut.compiler.program import Program
from cobnut.distributions.scipy_stats import freeze

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

Q = np.array([-0.1, 0, 1e-4, 0.02, 0.25, 0.3, 0.5, 0.77, 0.999, 1, 1.5, np.nan])
FAR = np.array([1e-8, 1e-15, 1e-40, 1e-100])
CONTINUOUS = [name for name in SCIPY_SHAPES if isinstance(getattr(stats, name), stats.rv_continuous)]
QUICK = ("t", "truncnorm", "invgamma", "triang", "poisson")


@pytest.mark.parametrize("name", SCIPY_SHAPES)
def test_quantiles_equal_scipys(name):
    family, shapes = getattr(stats, name), SCIPY_SHAPES[name]
    moved = {"loc": 0.5, "scale": 2} if name in CONTINUOUS else {"loc": 1}
    q = Q if name in CONTINUOUS else Q[Q != 0.3]  # at a tie, SciPy's answer rests on its rounding
    for method in ("ppf", "isf"):
        ours = getattr(freeze(family, *shapes, **moved), method)(q)
        np.testing.assert_allclose(ours, getattr(family, method)(q, *shapes, **moved), rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("name", [name for name in CONTINUOUS if name != "vonmises"])
def test_far_tails_invert_the_distribution_function(name):
    frozen = freeze(getattr(stats, name), *SCIPY_SHAPES[name])
    for inverse, log_tail, sign in ((frozen.ppf, frozen.logcdf, 1), (frozen.isf, frozen.logsf, -1)):
        x = inverse(FAR)
        slack = sign * 1e-12 * np.abs(x)
        assert np.all((log_tail(x - slack) <= np.log(FAR)) & (np.log(FAR) <= log_tail(x + slack)))


@pytest.mark.parametrize(("a", "b"), [(0, np.inf), (-3, 0), (40, 41), (-np.inf, -200), (-np.inf, np.inf)])
def test_a_normal_cut_anywhere(a, b):
    q = np.array([1e-3, 0.4, 0.9])
    np.testing.assert_allclose(freeze(stats.truncnorm, a, b).ppf(q), stats.truncnorm.ppf(q, a, b), rtol=1e-9)


def test_a_normal_cut_at_zero_keeps_its_digits_there():
    np.testing.assert_allclose(freeze(stats.truncnorm, 0, np.inf).ppf(FAR), FAR * np.sqrt(np.pi / 2), 1e-10)


@pytest.mark.filterwarnings("ignore:The shape parameter of the erlang")
@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in SCIPY_SHAPES]
)
def test_quantiles_compile_and_differentiate(name):
    family, shapes = getattr(stats, name), SCIPY_SHAPES[name]
    frozen = family(*shapes)

    def total(x):
        moved = [s if isinstance(s, int) else s * x[3 + k] for k, s in enumerate(shapes)]
        return np.sum(family.ppf(x[:3], *moved, loc=1)) + 2 * frozen.isf(q=x[1])

    program, x = Program(total, 6), np.array([0.04, 0.5, 0.93, 1.01, 0.98, 1.02])
    x[1] += 0.01 * (name not in CONTINUOUS or name == "laplace")  # off a step or a kink
    value, gradient = program.value_and_grad(x)
    assert value == pytest.approx(total(x), rel=1e-9)
    np.testing.assert_allclose(gradient, differences(total, x, 1e-4), rtol=1e-5, atol=1e-6)


def test_a_prior_transform_as_written_for_nested_sampling():
    priors = {"mass": stats.loguniform(0.1, 30), "e": stats.beta(0.867, 3.03)}

    def prior_transform(u):
        x = np.array(u)
        x[0] = stats.uniform(-5, 10).ppf(u[0])
        x[1:3] = stats.norm.ppf(u[1:3], loc=[5, 2], scale=x[0] ** 2)
        for i, prior in enumerate(priors.values()):
            x[3 + i] = prior.ppf(x[3 + i])
        x[5] = stats.truncnorm.ppf(u[5], (0 - x[3]) / 2, np.inf, loc=x[3], scale=2)
        x[6] = np.sqrt(2) * special.erfinv(2 * u[6] - 1) + special.stdtrit(4, u[6])
        return x

    program, u = Program(prior_transform, 7), np.linspace(0.1, 0.9, 7)
    value, slopes = program.jvp(u, np.ones(7))
    np.testing.assert_allclose(value, prior_transform(u), rtol=1e-10)
    expected = (prior_transform(u + 1e-6) - prior_transform(u - 1e-6)) / 2e-6
    np.testing.assert_allclose(slopes, expected, rtol=1e-6)
