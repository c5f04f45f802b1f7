"""Random walks, AR(1) and ICAR, against dense normal algebra.

Draws are compared by their first two moments, within six standard errors: a false alarm has probability 1e-6.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import cobnut as cn

N = 20_000
TIMES = np.array([7.0, 1, 2, 4, 11])
COVARIANCES = {
    "random_walk(m, s)": lambda t, first: 0.49 * (np.minimum.outer(t, t) - first + 1),
    "ar1(m, s, r)": lambda t, first: 0.49 / (1 - 0.64) * (-0.8) ** abs(t[:, None] - t),
}
POINT = {"m": 0.3, "s": 0.7, "r": -0.8}
SERIES = "y ~ dnorm(mu, 1); mu <- u[t] + 0 * r; u[t] ~ {}; m ~ dnorm(0, 1); s ~ dexp(1); r ~ dnorm(0, 1)"
RING = np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0) + 2 * np.eye(5)[::-1] * (1 - np.eye(5))


def has_moments(draws, mean, cov):
    sd = np.sqrt(np.diag(cov))
    assert np.all(abs(draws.mean(axis=0) - mean) <= 6 * sd / len(draws) ** 0.5)
    assert np.all(abs(np.cov(draws.T) - cov) <= 6 * np.outer(sd, sd) * (2 / len(draws)) ** 0.5)


def prior_of_u(model, u, **others):
    return model.log_densities(model.target.flatten({"u": u, **others})[None])[0]["u"][0]


@pytest.mark.parametrize("times", [TIMES, np.arange(1.0, 6)])
@pytest.mark.parametrize("prior", COVARIANCES)
def test_a_series_is_a_normal_vector(prior, times):
    u, cov = np.sin(times), COVARIANCES[prior](times, 1)
    expected = stats.multivariate_normal(np.full(5, 0.3), cov).logpdf(u)
    family = getattr(cn.dist, prior.split("(")[0])(*list(POINT.values())[: prior.count(",") + 1], times=times)
    assert_allclose(family.logpdf(u), expected)
    has_moments(family.draw(0, N), 0.3, cov)
    model = cn.Model(SERIES.format(prior), {"y": np.zeros(5), "t": times})
    assert_allclose(prior_of_u(model, u[np.argsort(times)], **POINT), expected)


@pytest.mark.parametrize("prior", COVARIANCES)
def test_new_times_are_drawn_given_the_fitted_ones(prior):
    fitted, new = np.sort(TIMES), np.array([14.0, 3, 9, 8, 12, -1])
    model, u = cn.Model(SERIES.format(prior), {"y": np.zeros(5), "t": TIMES}), np.sin(fitted)
    draws = np.tile(model.target.flatten({"u": u, **POINT}), (N // 5, 1))
    mu = model.link(draws, {"t": [*new, 4]}, rng=np.random.default_rng(0))["mu"]
    # Before its first time, a walk runs backwards, as if it had started long ago.
    cov = COVARIANCES[prior](np.r_[fitted, new], -1e7)
    pull = np.linalg.solve(cov[:5, :5], cov[:5, 5:]).T
    has_moments(mu[:, :-1], 0.3 + pull @ (u - 0.3), cov[5:, 5:] - pull @ cov[:5, 5:])
    assert_allclose(mu[:, -1], np.sin(4))


def test_each_group_may_have_a_series():
    data = {"y": np.zeros(4), "g": list("aabb"), "t": [1, 3, 1, 3]}
    model = cn.Model("y ~ dnorm(mu, 1); mu <- u[g, t]; u[g, t] ~ random_walk(0, s); s ~ dexp(1)", data)
    draws = np.tile(model.target.flatten({"u": [[1, 3], [-1, 5]], "s": 1}), (N // 5, 1))
    with pytest.warns(cn.ModelWarning, match="no g 'c'"):
        mu = model.link(draws, {"g": list("abc"), "t": [2, 5, 3]}, rng=np.random.default_rng(0))["mu"]
    has_moments(mu, [2, 5, 0], np.diag([0.5, 2, 3]))
    assert model.group_columns == ("g",)


@pytest.mark.parametrize(
    ("t", "levels"),
    [
        (pd.to_datetime(["2020-02-27", "2020-02-28", "2020-03-02"]), None),
        (["mon", "tue", "fri"], {"t": ["mon", "tue", "wed", "thu", "fri"]}),
    ],
)
def test_dates_and_ordered_text_are_times(t, levels):
    model = cn.Model("y ~ dnorm(u[t], 1); u[t] ~ random_walk(0, 1)", {"y": [0, 0, 0], "t": t}, levels=levels)
    assert_allclose(prior_of_u(model, [1, 2, 4]), stats.norm.logpdf([1, 1, 2], 0, [1, 1, 3**0.5]).sum())


def test_icar_is_normal_on_the_plane_of_zero_sums():
    cov, u = 0.49 * linalg.pinv(np.diag(RING.sum(axis=1)) - RING), np.array([1, -2, 0.5, 0.25, 0.25])
    expected = stats.multivariate_normal(np.zeros(4), cov[:4, :4]).logpdf(u[:4])
    has_moments(cn.dist.icar(0.7, RING).draw(0, N), 0, cov)
    names, text = list("ebdac"), "y ~ dnorm(u[g], 1); u[g] ~ icar(s, W); s ~ dexp(1)"
    for g, W in ((list("abd"), pd.DataFrame(RING, names, names)), ([2, 5, 1], RING), ([2, 5, 1, 3, 4], RING)):
        model = cn.Model(text, {"y": np.zeros(len(g)), "g": g, "W": W})
        assert_allclose(prior_of_u(model, u, s=0.7), expected)


@pytest.mark.parametrize("prior", ["random_walk(0.3, 0.7)", "ar1(0.3, 0.7, -0.8)", "icar(0.7, W)"])
def test_the_mode_is_the_exact_posterior_mean(prior):
    y, t = np.array([1, -1, 2, 0.5, 0]), np.arange(1.0, 6) if "icar" in prior else np.sort(TIMES)
    covs = [f(t, 1) for f in COVARIANCES.values()] + [0.49 * linalg.pinv(np.diag(RING.sum(axis=1)) - RING)]
    cov, mean = covs["rai".index(prior[0])], 0.3 * ("icar" not in prior)
    fit = cn.quap(cn.Model(f"y ~ dnorm(u[t], 1); u[t] ~ {prior}", {"y": y, "t": t, "W": RING}))
    assert_allclose(fit.par, mean + cov @ np.linalg.solve(cov + np.eye(5), y - mean), atol=1e-6)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("y ~ dnorm(u[g], 1); u[g] ~ random_walk(0, 1)", "nothing says when"),
        ("y ~ dnorm(u[x], 1); u[x] ~ ar1(0, 1, 0.5)", "whole steps"),
        ("y ~ dnorm(u[t], 1); u[t] ~ ar1(0, 1, 1)", "outside the range"),
        ("y ~ dnorm(u[t], 1); u[t] ~ random_walk(0, 1, times=x)", "levels of an index"),
        ("y ~ dnorm(u[t], 1); u[t] ~ icar(1, W)", "2 pieces, and row 3"),
        ("y ~ ar1(0, s, 0.5); s ~ dexp(1)", "needs the time of each row"),
        ("y ~ icar(s, W); s ~ dexp(1)", "prior for effects"),
        ("y[t] ~ dnorm(y[t - 1], s); s ~ dexp(1)", r"Write y\[t\] ~ ar1"),
        ("y[g] ~ random_walk(0, s); s ~ dexp(1)", "numbers or dates"),
        ("y ~ serial_normal(0, s, time=0 * t); s ~ dexp(1)", "two rows at the time 0"),
        ("y ~ serial_normal(0, s, time=t) T[-1, ]; s ~ dexp(1)", "univariate"),
    ],
)
def test_what_is_refused(lines, message):
    data = {
        "y": [0, 1, 2],
        "g": list("abc"),
        "x": [0, 0.5, 2],
        "t": [1, 2, 3],
        "W": [[0, 1, 0], [1, 0, 0], [0] * 3],
    }
    with pytest.raises(cn.ModelError, match=message):
        cn.Model(lines, data)


STEPS = {"y": np.sin(np.arange(6.0)), "t": np.arange(1, 7), "N": 6, "x": np.cos(np.arange(6.0))}
PATH = np.array([0.3, -0.2, 0.9, 0.4, 0.1, -1.0])


def stepwise(lines, data=STEPS, mean="u"):
    return cn.Model(f"y ~ dnorm(mu, 1); mu <- {mean}; s ~ dexp(1)\n{lines}", data)


@pytest.mark.parametrize("first", ["", "; u[1] ~ dnorm(1, 2)", "; u[1] ~ dcauchy(1, 2)"])
@pytest.mark.parametrize(
    ("lines", "centres"),
    [
        ("u[2:N] ~ dnorm(u[1:(N - 1)], s)", PATH[:-1]),
        ("u[2:6] ~ dnorm(sd=s, mean=2 - u[1:5] / 4)", 2 - PATH[:-1] / 4),
        ("u[t] ~ dnorm(1 + 0.5 * (u[t - 1] - 1), s)", 0.5 + 0.5 * PATH[:-1]),
        ("u[i] ~ dnorm(u[i - 1]^2, s)", PATH[:-1] ** 2),
        ("u[t] ~ dnorm(1 / u[t - 1] + x[t], s)", 1 / PATH[:-1] + STEPS["x"][1:]),
        ("diff(u) ~ dnorm(0.1, s)", PATH[:-1] + 0.1),
        ("for (k in 2:N) u[k] ~ dnorm(u[k - 1] * x[k - 1], s)", PATH[:-1] * STEPS["x"][:-1]),
        ("for (k in 2:N) {\n m[k] <- s * u[k - 1]\n u[k] ~ dnorm(m[k], s)\n}", 0.7 * PATH[:-1]),
    ],
)
def test_a_series_may_be_written_step_by_step(lines, centres, first):
    start = (stats.norm if "dnorm" in first else stats.cauchy).logpdf(PATH[0], 1, 2) if first else 0.0
    model, wanted = stepwise(lines + first), start + stats.norm.logpdf(PATH[1:], centres, 0.7).sum() - 0.7
    assert model.log_prior({"u": PATH, "s": 0.7}) == pytest.approx(wanted)
    assert model.effects == ("u",)


def test_steps_cross_gaps_and_go_on_to_new_times():
    """Each of six figures is within 4.5 standard errors, so the false-alarm rate is 4e-5."""
    times, every = np.array([1, 2, 5, 6, 9, 10]), np.arange(13)
    model = stepwise(
        "u[t] ~ dnorm(0.4 + 1.1 * u[t - 1], s); u[1] ~ dnorm(1, 2)", STEPS | {"t": times}, "u[t]"
    )
    spread = np.tril(1.1 ** np.subtract.outer(every, every).astype(float))
    mean, root = spread @ np.r_[1, [0.4] * 12], spread * np.r_[2, [0.7] * 12]
    covariance, known, new = root @ root.T, times - 1, np.array([2, 7, 12])
    fitted = stats.multivariate_normal(mean[known], covariance[np.ix_(known, known)])
    assert model.log_prior({"u": PATH, "s": 0.7}) == pytest.approx(fitted.logpdf(PATH) - 0.7)

    gain = covariance[np.ix_(new, known)] @ np.linalg.inv(fitted.cov)
    sd = np.sqrt(np.diag(covariance[np.ix_(new, new)] - gain @ covariance[np.ix_(known, new)]))
    draws = np.tile(model.variables.pack({"u": PATH, "s": 0.7}), (2000, 1))
    found = model.link(draws, {"t": new + 1}, rng=np.random.default_rng(0))["mu"]
    scores = (found - mean[new] - gain @ (PATH - mean[known])) / sd
    assert np.abs([scores.mean(axis=0), (scores.std(axis=0) - 1) * 2**0.5]).max() < 4.5 / 2000**0.5


def test_each_group_has_its_own_steps():
    data = STEPS | {"g": [1, 1, 1, 2, 2, 2], "t": [1, 2, 3] * 2}
    model, u = stepwise("u[g, t] ~ dnorm(u[g, t - 1], s)", data, "u[g, t]"), PATH.reshape(2, 3)
    assert model.log_prior({"u": u, "s": 0.7}) == pytest.approx(
        stats.norm.logpdf(np.diff(u), 0, 0.7).sum() - 0.7
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("u[3:N] ~ dnorm(u[2:(N - 1)], s)", "must start at element 2"),
        ("u[t] ~ dnorm(u[t - 1], s); u[2] ~ dnorm(0, 1)", "has a prior already"),
        ("u[t] ~ dnorm(u[t - 1] + u[t], s)", "only on earlier ones"),
        ("u[x] ~ dcauchy(u[x - 1], s)", "gaps in time"),
        ("diff(u) ~ dexp(s)", "with a location"),
        ("for (k in 2:N) u[k] ~ dnorm(0, s)", "no for loops"),
        ("u <- cumsum(e); e ~ dnorm(0, s)", "no running sum"),
        ("u[t] ~ random_walk(t, s)", "times from the index"),
    ],
)
def test_steps_that_mean_nothing_are_refused(lines, message):
    with pytest.raises(cn.ModelError, match=message):
        stepwise(lines)


@pytest.mark.parametrize("dates", [False, True])
@pytest.mark.parametrize("prior", COVARIANCES)
def test_observed_series_have_their_joint_density_and_go_on_given_their_values(prior, dates):
    rows = pd.DataFrame({"t": [7, 2, 1, 2, 4, 11, 5, 13, 3, 12, 6, 3], "g": list("abaaaabaaabc")})
    rows["x"], t, same = np.cos(rows.index), rows.t.to_numpy(), np.equal.outer(*[rows.g.to_numpy()] * 2)
    mean, y = 0.3 * rows.x.to_numpy(), np.sin(np.arange(7.0))
    cov = same * COVARIANCES[prior](t, rows.groupby("g").t.transform("min").to_numpy())
    if dates:
        rows["t"] = pd.Timestamp("2020-02-25") + pd.to_timedelta(t, "D")
    lines = (
        f"y[g, t] ~ {prior.replace('(m', '(m * x + 0 * r')}; m ~ dnorm(0, 1); s ~ dexp(1); r ~ dunif(-1, 1)"
    )
    model, gapped = (cn.Model(lines, x.assign(y=pd.Series(y))) for x in (rows[:7], rows))
    expected = stats.multivariate_normal(mean[:7], cov[:7, :7]).logpdf(y)
    assert_allclose([model.log_likelihood(POINT), gapped.log_likelihood(POINT)], expected)

    gain = cov[7:, :7] @ np.linalg.inv(cov[:7, :7])
    ahead = mean[7:] + gain @ (y - mean[:7]), cov[7:, 7:] - gain @ cov[:7, 7:]
    draws, rng = np.tile(model.variables.pack(POINT), (1000, 1)), np.random.default_rng(0)
    has_moments(model.simulate(draws, rows[7:], rng=rng)["y"], *ahead)
    filled = gapped.simulate(draws, rng=rng)["y"]
    has_moments(filled[:, 7:], *ahead)
    has_moments(filled[:, :7], mean[:7], cov[:7, :7])


def test_a_recursion_on_an_outcome_forecasts_through_gaps():
    text = "y[3:N] ~ dnorm(a * y[2:(N - 1)] + b * y[1:(N - 2)] + x[3:N], 1); c(a, b) ~ dnorm(0, 1)"
    data = {"y": np.arange(6.0), "x": np.zeros(6), "N": 6}
    new = {"y": [10, 20, None, None, None], "x": [0, 0, 0, 0, 7], "N": 5}
    draws, rng = np.tile([0.9, -0.3], (2000, 1)), np.random.default_rng(0)
    (paths,) = cn.Model(text, data).simulate(draws, new, rng=rng).values()
    shocks = np.array([[1, 0, 0], [0.9, 1, 0], [0.51, 0.9, 1]])
    # Both limits are over four standard errors, for a false alarm once in a thousand runs.
    assert paths.mean(axis=0) == pytest.approx([15, 7.5, 9.25], abs=0.14)
    assert np.cov(paths.T) == pytest.approx(shocks @ shocks.T, abs=0.27)
    backwards = cn.Model("y[1:(N - 1)] ~ dnorm(a * y[2:N] + b, 1); c(a, b) ~ dnorm(0, 1)", data)
    with pytest.raises(cn.ModelError, match="missing values"):
        backwards.simulate(draws, {"y": [None, None, 1], "N": 3}, rng=rng)
