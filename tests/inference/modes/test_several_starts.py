"""The optimisers' search for a higher peak, against fine grids and known peaks."""

import numpy as np
import pytest
from scipy import stats

import cobnut as cn

pytestmark = pytest.mark.filterwarnings("error::cobnut.EstimationWarning")

RNG = np.random.default_rng(4)
T = np.sort(RNG.uniform(0, 20, 60))
Y = 1.5 * np.sin(2.7 * T) + RNG.normal(0, 0.5, 60)
MIXED = np.concatenate([RNG.normal(-2, 1, 60), RNG.normal(3, 1, 90)])


def wave(theta):
    return -2 * np.sum((Y - theta[0] * np.sin(theta[1] * T)) ** 2)


def two_peaks(x):
    if x[0] < -9:
        raise RuntimeError("out of the table")
    return np.logaddexp(-((x[0] + 3) ** 2), 4 - (x[0] - 5) ** 2) - x[1] ** 2


@pytest.mark.parametrize("method", [cn.mle, cn.map_estimate, cn.quap])
def test_a_frequency_is_found_across_its_bounds(method):
    grid = np.linspace(0.1, 6, 20_000)
    waves = np.sin(np.outer(grid, T))
    best = grid[np.argmax((waves @ Y) ** 2 / np.sum(waves**2, axis=1))]
    with pytest.warns(cn.EstimationWarning, match=r"Another peak is higher.*theta\[1\] = "):
        estimate = method(wave, [1, 1], lower=[None, 0.1], upper=[None, 6])
    assert estimate.par[1] == pytest.approx(best, abs=1e-3) and not estimate.problems


def test_with_no_bounds_and_errors_on_the_way():
    with pytest.warns(cn.EstimationWarning, match=r"higher, by 4 in log density.*theta\[0\] = -3"):
        np.testing.assert_allclose(cn.mle(two_peaks, [-2, 1]).par, [5, 0], atol=1e-6)
    np.testing.assert_allclose(cn.mle(two_peaks, [-2, 1], find_modes=False).par, [-3, 0], atol=1e-6)


@pytest.mark.filterwarnings("ignore:Compilation stopped")
def test_in_plain_python():
    with pytest.warns(cn.EstimationWarning, match="Another peak is higher"):
        assert cn.mle(lambda x: two_peaks(np.ma.array(x)), [-2, 1]).par[0] == pytest.approx(5, abs=1e-4)


def test_a_model_starts_from_its_prior_and_needs_no_warning():
    model = cn.Model("y ~ dnorm(a * sin(w * t), 0.5)\na ~ dnorm(0, 3)\nw ~ dunif(0.1, 9)", {"t": T, "y": Y})
    assert cn.quap(model)["w"] == pytest.approx(2.7, abs=0.03)


def test_the_users_own_starts():
    estimate = cn.mle(two_peaks, [[-20, 0], [-2, 1], [4, 1], [6, 0]], find_modes=False)
    assert estimate.par[0] == pytest.approx(5) and estimate.notes[1].startswith("2 of the 3 starts")
    assert "theta0[0], RuntimeError: out of the table" in estimate.notes[0]
    by_name = cn.mle(lambda p: two_peaks([p["a"], 0]), [{"a": -2}, {"a": 4}], find_modes=False)
    assert by_name["a"] == pytest.approx(5)
    with pytest.raises(RuntimeError, match="out of the table"):
        cn.mle(two_peaks, [[-20, 0], [-30, 0]])


def test_a_mixture_keeps_its_labels_and_ignores_its_spikes():
    def f(p):
        terms = np.log([p["w"], 1 - p["w"]]) + stats.norm.logpdf(MIXED[:, None], p["m"], p["s"])
        return np.sum(np.logaddexp(terms[:, 0], terms[:, 1]))

    estimate = cn.mle(f, {"m": [2.0, -1.0], "s": cn.positive([1, 1]), "w": cn.bounded(0.5, 0, 1)})
    np.testing.assert_allclose(estimate["m"], [3, -2], atol=0.5)
    assert not estimate.notes


def test_a_higher_needle_is_a_problem_and_an_equal_peak_a_note():
    def needle(x):
        return np.logaddexp(-0.5 * x[0] ** 2, 1 - 3 * np.log1p((x[0] - 6) ** 2 / 0.01))

    with pytest.warns(cn.EstimationWarning, match=r"theta\[0\] = 6. It is far narrower"):
        assert cn.mle(needle, [1.0], lower=-10, upper=10).par == pytest.approx(0, abs=1e-6)
    (note,) = cn.mle(lambda x: -((x[0] ** 2 - 4) ** 2), [1.0]).notes
    assert "about as high" in note and "theta[0] = -2" in note


def test_the_function_is_never_called_outside_its_bounds():
    seen = []
    record = cn.external(
        lambda x: seen.append(x.copy()) or -np.sum((x - 0.5) ** 2), derivative=lambda x: 1 - 2 * x
    )
    target = cn.compile(lambda x: record(x), [0.2, 0.2, 0.2], lower=[0, None, -1e6], upper=[1, 2, 1e6])
    cn.mle(target)
    assert len(seen) > 50 and np.all((np.array(seen) >= [0, -np.inf, -1e6]) & (np.array(seen) <= [1, 2, 1e6]))
