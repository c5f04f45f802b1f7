"""The stand-ins against the real `scipy.stats`, inside and outside the support."""

import numpy as np
import pytest
from distribution_cases import COV, MEAN, SCIPY_SHAPES, SHARES
from scipy import stats

import cobnut as cn
from cobnut.distributions.scipy_stats import JOINT, UNIVARIATE, freeze

X = np.array([-np.inf, -4, -1, 0, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 5, 7, 8, np.nan])


def methods(family):
    density = ("logpmf", "pmf") if isinstance(family, stats.rv_discrete) else ("logpdf", "pdf")
    return (*density, "logcdf", "cdf", "logsf", "sf")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", UNIVARIATE)
def test_every_method_equals_scipys(name):
    family, shapes = getattr(stats, name), SCIPY_SHAPES[name]
    assert UNIVARIATE[name][0].split() == (family.shapes or "").replace(",", "").split()
    moved = {"loc": 1} if isinstance(family, stats.rv_discrete) else {"loc": 0.5, "scale": 2}
    x = X[1:-1] if name == "vonmises" else X
    for options in ({}, moved):
        for method in methods(family):
            ours = getattr(freeze(family, *shapes, **options), method)(x)
            theirs = getattr(family, method)(x, *shapes, **options)
            np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-14, err_msg=f"{method} {options}")


def test_a_bad_scale_or_shape_gives_nan():
    for frozen in (freeze(stats.norm, 0, -1), freeze(stats.expon, scale=0), freeze(stats.gamma, a=-1)):
        assert np.isnan([frozen.logpdf(1), frozen.cdf(1), frozen.logsf(1)]).all()


def test_an_unknown_family_or_argument_is_refused():
    with pytest.raises(cn.CompileError, match="family levy_stable"):
        freeze(stats.levy_stable, 1, 0)
    with pytest.raises(cn.CompileError, match="It takes mu, loc"):
        freeze(stats.poisson, 1, scale=2)


@pytest.mark.parametrize(
    ("name", "arguments", "x"),
    [
        ("multivariate_normal", (MEAN, COV), np.arange(6.0).reshape(2, 3)),
        ("multivariate_normal", (MEAN, [1, 2, 3]), np.ones((1, 3))),
        ("multivariate_normal", (MEAN, 2.0), MEAN + 1),
        ("multivariate_normal", (None, COV), MEAN),
        ("multivariate_normal", (1.0, 2.0), MEAN),
        ("multivariate_t", (MEAN, COV, 4), np.arange(6.0).reshape(2, 3)),
        ("dirichlet", ([1, 2, 3],), SHARES),
        ("dirichlet", ([1, 2, 3],), np.column_stack([SHARES, SHARES[::-1]])[:2]),
        ("multinomial", (5, SHARES), np.array([[1, 2, 2], [0, 0, 5], [1, 1, 1]])),
        ("wishart", (5, COV), COV + np.eye(3)),
        ("invwishart", (5, COV), COV + np.eye(3)),
    ],
)
def test_joint_families_equal_scipys(name, arguments, x):
    method = "logpmf" if name == "multinomial" else "logpdf"
    ours = getattr(JOINT[name][0](*arguments), method)(x)
    theirs = getattr(getattr(stats, name), method)(x, *arguments)
    assert np.shape(ours) == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=1e-12)
