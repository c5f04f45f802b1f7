import math
import warnings

import numpy as np
import pytest
from course import LINE_MODEL, line_data
from scipy import special, stats

import cobnut as cn
from cobnut.inference.modes.approximation import check_approximation

pytestmark = pytest.mark.filterwarnings("error::cobnut.results.estimate.EstimationWarning")


def uncompilable(f):
    """The same function with no source to read, so that it runs as plain Python."""
    return eval("lambda theta, *args: f(theta, *args)", {"f": f})


@pytest.fixture(params=["compiled", "plain"])
def form(request):
    with warnings.catch_warnings():
        warnings.filterwarnings("error" if request.param == "compiled" else "ignore", "Compilation stopped")
        yield uncompilable if request.param == "plain" else lambda f: f


def regression(theta, data):
    a, b, sd = theta
    return -len(data["y"]) * np.log(sd) - 0.5 * np.sum(((data["y"] - a - b * data["x"]) / sd) ** 2)


def logistic(theta, data):
    eta = data["X"] @ theta
    return np.sum(data["y"] * eta - np.logaddexp(0, eta))


def globe(theta, successes):
    return successes * np.log(theta[0]) + (9 - successes) * np.log(1 - theta[0])


def test_globe_tossing_is_on_the_natural_scale(form):
    fit = cn.quap(form(globe), [0.1], data=6, lower=0, upper=1, names=["p"])
    assert fit["p"] == pytest.approx(0.666667, abs=1e-6)
    assert fit.sd[0] == pytest.approx(0.157135, abs=1e-6)
    assert fit.converged and fit.optim.success


@pytest.mark.parametrize(
    ("offset", "x_scale", "y_scale"),
    [(0, 1, 1), (2000, 5, 1), (0, 1e7, 1), (0, 1e-6, 1), (0, 1, 1e6), (3, 1, 1e-6)],
)
def test_badly_scaled_regressions_match_least_squares(form, offset, x_scale, y_scale):
    data = line_data()
    data = {"x": offset + x_scale * data["x"], "y": y_scale * data["y"]}
    exact = cn.lm("y ~ x", data)
    fit = cn.mle(form(regression), [0.1, 0.1, 10], data=data, lower=[-np.inf, -np.inf, 0])
    assert np.abs((fit.par[:2] - exact.par) / exact.se).max() < 1e-3
    assert fit.sd[:2] == pytest.approx(exact.se * math.sqrt(198 / 200), rel=2e-3)


def test_a_timestamp_as_predictor_is_not_taken_for_a_singular_hessian():
    data = line_data()
    data["x"] = 1e9 + 30 * data["x"]
    exact = cn.lm("y ~ x", data)
    fit = cn.mle(regression, [0.1, 0.1, 10], data=data, lower=[-np.inf, -np.inf, 0])
    assert np.abs((fit.par[:2] - exact.par) / exact.se).max() < 1e-2
    assert fit.sd[:2] == pytest.approx(exact.se * math.sqrt(198 / 200), rel=1e-2)


def test_a_function_may_guard_its_own_range(form):
    def guarded(theta, data):
        if theta[2] <= 0:
            return math.nan
        return regression(theta, data)

    fit = cn.mle(form(guarded), [5.5, 2, 5], data=line_data())
    assert fit.par[:2] == pytest.approx(cn.lm("y ~ x", line_data()).par, abs=1e-6)


def test_negative_and_log_prior(form):
    def loss(theta):
        return (theta[0] - 3) ** 2 / 2

    fit = cn.map_estimate(form(loss), [0.0], negative=True, log_prior=lambda theta: -(theta[0] ** 2) / 2)
    assert (fit.par[0], fit.vcov[0, 0], fit.value) == pytest.approx((1.5, 0.5, 2.25))


def test_the_fallback_says_once_where_compilation_stopped():
    with pytest.warns(RuntimeWarning, match="Compilation stopped") as caught:
        cn.quap(uncompilable(globe), [0.5], data=6, lower=0, upper=1)
    assert len(caught) == 1


def test_a_saddle_at_the_start_is_left(form):
    fit = cn.map_estimate(form(lambda t: -10 * (t[0] ** 2 - 1) ** 2 - t[1] ** 2), [0.0, 0.0])
    assert np.abs(fit.par) == pytest.approx([1, 0], abs=1e-5)


@pytest.mark.parametrize("combine", [np.add, np.multiply])
def test_ridges_name_the_parameters_that_are_not_identified(form, combine):
    def ridge(theta, y):
        return -0.5 * np.sum((y - combine(theta[0], theta[1])) ** 2) - (theta[2] - 1) ** 2

    options = {"data": np.arange(10.0), "names": ["a", "b", "c"]}
    with pytest.raises(cn.EstimationError, match=r"not identified: a, b\."):
        cn.quap(form(ridge), [0.3, 1.0, 0.0], **options)
    with pytest.warns(cn.EstimationWarning, match="not identified"):
        fit = cn.mle(form(ridge), [0.3, 1.0, 0.0], **options)
    assert not fit.converged
    assert np.isnan(fit.sd[:2]).all() and fit.sd[2] == pytest.approx(math.sqrt(0.5), rel=1e-4)
    assert "not identified" in str(cn.precis(fit))


def test_a_parameter_that_is_never_used_is_named(form):
    with pytest.raises(cn.EstimationError, match=r"not identified: unused\."):
        cn.quap(form(lambda t: -(t[0] ** 2)), [1.0, 1.0], names=["used", "unused"])


def test_flat_priors_on_a_sum():
    lines = "y ~ dnorm(mu, 1)\nmu <- a + b\na ~ dunif(-100, 100)\nb ~ dunif(-100, 100)"
    with pytest.raises(cn.EstimationError, match="not identified: a, b"):
        cn.quap(cn.Model(lines, line_data()))


@pytest.mark.parametrize("scale", [1.0, 1e3])
def test_complete_separation(form, scale):
    x = scale * np.linspace(-1, 2, 20)
    data = {"X": np.column_stack([np.ones(20), x]), "y": x > 0.3 * scale}
    with pytest.warns(cn.EstimationWarning, match=r"no finite estimate of .*slope.*separation"):
        fit = cn.mle(form(logistic), [0, 0], data=data, names=["a", "slope"])
    assert not fit.converged and np.isnan(fit.sd[1])


def test_quasi_separation_names_only_the_culprit(form):
    rng = np.random.default_rng(0)
    x, treated = rng.normal(size=100), np.arange(100) < 10
    data = {
        "X": np.column_stack([np.ones(100), x, treated]),
        "y": treated | (rng.random(100) < special.expit(x)),
    }
    with pytest.warns(cn.EstimationWarning, match="no finite estimate of treated:"):
        fit = cn.mle(form(logistic), [0, 0, 0], data=data, names=["a", "x", "treated"])
    assert np.isfinite(fit.sd[:2]).all()


def test_weak_but_sound_logistic_fits_raise_no_alarm(form):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(30), rng.normal(size=(30, 3))])
    assert cn.mle(form(logistic), np.zeros(4), data={"X": x, "y": rng.random(30) < 0.5}).converged


@pytest.mark.parametrize(("successes", "edge"), [(0, 0), (9, 1)])
def test_a_mode_on_a_bound_is_said_and_has_no_normal_approximation(form, successes, edge):
    with pytest.warns(cn.EstimationWarning, match=f"on a bound, at p = {edge},"):
        fit = cn.quap(form(globe), [0.5], data=successes, lower=0, upper=1, names=["p"])
    assert fit["p"] == edge and np.isnan(fit.sd[0])
    with pytest.raises(cn.EstimationError, match="on a bound"):
        fit.sample(10)


def test_a_kink_is_reported_as_no_convergence():
    with pytest.warns(cn.EstimationWarning, match="did not converge; it stopped at a = "):
        fit = cn.map_estimate(
            lambda t: -5 * abs(t[0] - 0.3) - t[0] ** 2 - t[1] ** 2, [1.0, 1.0], names=["a", "b"]
        )
    assert not fit.converged and fit["a"] == pytest.approx(0.3, abs=1e-6)


def test_a_density_without_a_peak(form):
    with pytest.raises(cn.EstimationError, match="no finite estimate of up:"):
        cn.quap(form(lambda t: t[0] - t[1] ** 2), [0.0, 1.0], names=["up", "level"])


@pytest.mark.parametrize("rise", [np.positive, np.square, np.exp, lambda up: np.sqrt(1 + up * up)])
def test_parameters_beside_one_that_runs_away_keep_their_estimates(form, rise):
    """Rounding hides their terms once the density is enormous, in a way that changes with the start."""

    def density(t, scales):
        return scales[0] * rise(t[0]) - scales[1] * (t[1] - 3) ** 2

    rng = np.random.default_rng(0)
    for start, scales in zip(rng.normal(size=(4, 2)), 10 ** rng.uniform(-2, 2, (4, 2)), strict=True):
        with pytest.warns(cn.EstimationWarning, match="no finite estimate of up:"):
            fit = cn.mle(form(density), start, data=scales, names=["up", "level"])
        assert len(fit.problems) == 1 and np.isnan(fit.sd[0])
        assert (fit["level"], fit.sd[1]) == pytest.approx((3, (2 * scales[1]) ** -0.5), rel=1e-4)


def test_draws_of_a_scale_near_zero_are_positive_and_the_share_is_reported():
    def near_zero(theta):
        return -0.5 * (theta["sigma"] - 1) ** 2

    fit = cn.quap(near_zero, {"sigma": cn.positive(2.0)})
    with pytest.warns(cn.EstimationWarning, match=r"1\d% of the normal approximation"):
        draws = fit.sample(20_000, seed=1)
    assert draws["sigma"].shape == (20_000,) and draws["sigma"].min() > 0
    assert draws.redrawn == pytest.approx(stats.norm.cdf(-1), abs=0.012)  # 5 standard errors
    assert cn.precis(fit)["sigma", "5.5%"] == 0


def test_draws_have_the_covariance():
    fit = cn.quap(cn.Model(LINE_MODEL, line_data() | {"x": line_data()["x"] + 3}))
    draws = fit.sample(100_000, seed=1)
    assert np.abs((draws.vcov - fit.vcov) / np.outer(fit.sd, fit.sd)).max() < 0.025  # over 5 standard errors
    assert np.array_equal(np.asarray(draws), fit.sample(100_000, seed=1).flat)


def test_a_simplex_has_its_mode_without_a_jacobian_and_the_multinomial_covariance():
    counts = np.array([200.0, 300.0, 500.0])
    fit = cn.quap(lambda t: counts @ np.log(t["p"]), {"p": cn.simplex([1 / 3] * 3)})
    p = counts / 1000
    assert fit["p"] == pytest.approx(p)
    assert fit.vcov == pytest.approx((np.diag(p) - np.outer(p, p)) / 1000, rel=1e-5)
    assert fit.sample(50)["p"].sum(axis=1) == pytest.approx(1)


def test_a_simplex_changes_nothing_for_the_parameters_beside_it():
    def density(p):
        return -(((p["huge"] - 3e12) / 1e9) ** 2) / 2 - (p["low"] - 0.1) ** 2 / 2 + np.sum(np.log(p["w"]))

    fit = cn.mle(density, {"huge": 2e12, "w": cn.simplex([0.3, 0.7]), "low": cn.positive(1.0)})
    table = cn.precis(fit)
    assert table["sd"] == pytest.approx([1e9, 1]) and table["low", "5.5%"] == 0


def test_a_normal_posterior_is_told_from_a_heavy_tailed_and_a_flat_topped_one():
    assert cn.quap(lambda t: -0.5 * t @ t, np.ones(3)).pareto_k < 0
    with pytest.warns(cn.EstimationWarning, match="approximation is poor, most of all for scale"):
        skewed = cn.quap(
            lambda t: -(t[0] ** 2) - 2 * np.log(t[1]) - 1 / t[1],
            [1, 1],
            lower=[-np.inf, 0],
            names=["a", "scale"],
        )
    assert skewed.pareto_k > 0.3
    with pytest.warns(cn.EstimationWarning, match="approximation is poor"):
        assert cn.quap(lambda t: -(t[0] ** 4) - t[0] ** 2 / 100, [1.0]).pareto_k < 0


def test_the_check_does_not_trip_a_functions_own_assertions():
    def careful(theta):
        assert theta[0] > 0
        return -0.5 * (theta[0] - 6) ** 2

    assert not cn.quap(careful, [5.0]).problems


def test_mle_leaves_out_a_models_priors():
    tight = cn.Model(LINE_MODEL.replace("dnorm(0, 10)", "dnorm(0, sd=0.01)"), line_data())
    fit = cn.mle(tight)
    assert [fit["a"], fit["b"]] == pytest.approx(cn.lm("y ~ x", line_data()).par)
    assert abs(cn.map_estimate(tight)["b"]) < 0.1


def test_a_foreign_gradient_is_used():
    fit = cn.quap(cn.Target.from_callable(lambda x: (-2 * (x - 1) @ (x - 1), -4 * (x - 1)), np.zeros(2)))
    assert fit.par == pytest.approx(1) and fit.sd == pytest.approx(0.5)


def test_many_parameters_get_a_mode_but_no_covariance():
    centre = np.linspace(-1, 1, 4000)

    def bowl(theta):
        return -np.sum((theta - centre) ** 2 * (2 + centre))

    fit = cn.map_estimate(bowl, np.zeros(4000))
    assert fit.converged and fit.par == pytest.approx(centre, abs=1e-5)
    with pytest.raises(cn.EstimationError, match="too many"):
        fit.vcov  # noqa: B018
    with pytest.raises(ValueError, match="at most 3,000 parameters"):
        cn.quap(bowl, np.zeros(4000))


def test_bad_options_are_named():
    with pytest.raises(TypeError, match="lowr"):
        cn.mle(globe, [0.5], data=6, lowr=0)
    with pytest.raises(ValueError, match="discrete parameter 'k'"):
        cn.quap(lambda t: -(t["k"] ** 2), {"k": cn.integer(1)})


@pytest.mark.parametrize(("sd", "n_evaluated"), [(1.02, 750), (2.5, 3000)])
def test_a_costly_check_stops_early_only_where_the_approximation_is_clearly_good(sd, n_evaluated):
    normal, counts = cn.quap(lambda x: -(x[0] ** 2) / 2, [1.0]).normal, []

    def log_densities(points):
        counts.append(len(points))
        return -((points[:, 0] / sd) ** 2) / 2

    _, doubts = check_approximation(log_densities, ["x"], normal, np.random.default_rng(0), is_costly=True)
    assert sum(counts) == n_evaluated
    assert doubts == check_approximation(log_densities, ["x"], normal, np.random.default_rng(0))[1]
    assert bool(doubts) == (sd > 2)
