"""Hierarchical posteriors in many styles, on simulated data. `cn.nuts(*posterior(name))` fits one."""

import math

import numpy as np
from scipy import special, stats

import cobnut as cn


def nested_loops(rng):
    """Pupils in classes in schools, in scalar loops over a plain vector."""
    school, n_schools = np.repeat(np.arange(12), 4), 12
    room = np.repeat(np.arange(len(school)), rng.integers(2, 9, len(school)))
    y = rng.normal(rng.normal(rng.normal(5, 0.5, n_schools)[school], 0.3)[room], 1.5)

    def normal(x, mean, log_sd):
        return -0.5 * ((x - mean) / math.exp(log_sd)) ** 2 - log_sd

    def f(theta):
        total = normal(theta[0], 0, 3)
        for k in range(1, 4):
            total += theta[k] - math.exp(theta[k])
        for s in range(n_schools):
            total += normal(theta[4 + s], theta[0], theta[1])
        for c in range(len(school)):
            total += normal(theta[16 + c], theta[4 + school[c]], theta[2])
        for i in range(len(y)):
            total += normal(y[i], theta[16 + room[i]], theta[3])
        return total

    return f, np.zeros(16 + len(school))


def smoothing_spline(rng):
    """Sums of squares with precisions, and a penalty matrix."""
    x = np.sort(rng.uniform(0, 1, 150))
    basis = np.maximum(1 - 29 * abs(x[:, None] - np.linspace(0, 1, 30)), 0)
    differences = np.diff(np.eye(30), 2, axis=0)
    penalty, y = differences.T @ differences, rng.normal(np.sin(4 * x), 0.5)

    def f(p):
        w, noise, rough = p["w"], p["noise"], p["rough"]
        lp = 75 * np.log(noise) - noise / 2 * np.sum((y - basis @ w) ** 2)
        lp += 14 * np.log(rough) - rough / 2 * (w @ penalty @ w)
        return lp - 1.5 * np.log(rough * noise) - rough**-0.5 - noise**-0.5

    return f, {"w": np.zeros(30), "noise": cn.positive(1.0), "rough": cn.positive(1.0)}


def gamma_rates(rng):
    exposure = rng.uniform(1, 20, 40)
    y = rng.poisson(exposure * rng.gamma(20, 0.5 / 20, 40))

    def f(p):
        lp = stats.gamma.logpdf(p["rate"], p["shape"], scale=p["mean"] / p["shape"]).sum()
        lp += stats.lognorm.logpdf(p["shape"], 1.5, scale=10) + stats.expon.logpdf(p["mean"])
        return lp + stats.poisson.logpmf(y, exposure * p["rate"]).sum()

    return f, {"rate": cn.positive(np.ones(40)), "shape": cn.positive(1.0), "mean": cn.positive(1.0)}


def beta_shares(rng):
    n = rng.integers(10, 50, 60)
    y = rng.binomial(n, rng.beta(12, 48, 60))

    def f(p):
        a, b = p["mean"] * p["size"], (1 - p["mean"]) * p["size"]
        lp = stats.beta.logpdf(p["share"], a, b).sum() + stats.lognorm.logpdf(p["size"], 1.5, scale=30)
        return lp + stats.binom.logpmf(y, n, p["share"]).sum()

    shares = {"share": cn.bounded(np.full(60, 0.5), 0, 1), "mean": cn.bounded(0.5, 0, 1)}
    return f, shares | {"size": cn.positive(5.0)}


def correlated_slopes(rng):
    group, x = np.repeat(np.arange(30), 8), rng.normal(size=(240, 3))
    x[:, 0] = 1
    y = rng.normal(np.sum(x * rng.normal([1, 0.5, 0], [0.6, 0.3, 0.15], (30, 3))[group], axis=1), 1)

    def f(p):
        covariance = np.outer(p["sd"], p["sd"]) * p["corr"]
        lp = stats.multivariate_normal.logpdf(p["b"], p["mean"], covariance).sum()
        lp += (
            np.linalg.slogdet(p["corr"])[1]
            - p["sd"].sum()
            - p["sigma"]
            + stats.norm.logpdf(p["mean"], 0, 5).sum()
        )
        return lp + stats.norm.logpdf(y, np.sum(x * p["b"][group], axis=1), p["sigma"]).sum()

    scales = {"sd": cn.positive(np.ones(3)), "corr": cn.correlation(np.eye(3)), "sigma": cn.positive(1.0)}
    return f, {"b": np.zeros((30, 3)), "mean": np.zeros(3)} | scales


def crossed_ratings(rng):
    """Two large crossed factors, whose Cholesky factor fills in."""
    rater, item = rng.integers(0, 600, 5000), rng.integers(0, 400, 5000)
    y = rng.normal(3 + rng.normal(0, 0.15, 600)[rater] + rng.normal(0, 0.5, 400)[item], 1)

    def f(p):
        sd = p["sd"]
        lp = stats.norm.logpdf(p["rater"], 0, sd[0]).sum() + stats.norm.logpdf(p["item"], 0, sd[1]).sum()
        mean = p["mean"] + p["rater"][rater] + p["item"][item]
        return lp + stats.norm.logpdf(y, mean, sd[2]).sum() - sd.sum() - p["mean"] ** 2 / 200

    return f, {"rater": np.zeros(600), "item": np.zeros(400), "mean": 0.0, "sd": cn.positive(np.ones(3))}


def volatility(rng):
    """A centred autoregression of log variances."""
    h = np.zeros(300)
    for t in range(1, 300):
        h[t] = 0.93 * h[t - 1] + 0.25 * rng.normal()
    y = np.exp((h - 1) / 2) * rng.normal(size=300)

    def f(p):
        h, mu, phi, sigma = p["h"], p["mu"], p["phi"], p["sigma"]
        lp = stats.norm.logpdf(h[0], mu, sigma / np.sqrt(1 - phi**2)) + stats.beta.logpdf(
            (phi + 1) / 2, 20, 1.5
        )
        lp += stats.norm.logpdf(h[1:], mu + phi * (h[:-1] - mu), sigma).sum() - sigma**2 / 2 - mu**2 / 50
        return lp + stats.norm.logpdf(y, 0, np.exp(h / 2)).sum()

    return f, {"h": np.zeros(300), "mu": 0.0, "phi": cn.bounded(0.5, -1, 1), "sigma": cn.positive(0.5)}


def gaussian_process(rng, n=30):
    """Centred, under counts."""
    x = np.sort(rng.uniform(0, 10, n))
    y, distance = rng.poisson(np.exp(1.5 + 0.6 * np.sin(x))), abs(x[:, None] - x)

    def f(p):
        scaled = math.sqrt(3) * distance / p["length"]
        covariance = p["sd"] ** 2 * ((1 + scaled) * np.exp(-scaled) + 1e-6 * np.eye(n))
        lp = stats.multivariate_normal.logpdf(p["f"], np.full(n, p["mean"]), covariance) - p["mean"] ** 2 / 18
        lp += stats.invgamma.logpdf(p["length"], 5, scale=10) - p["sd"] ** 2 / 2
        return lp + np.sum(y * p["f"] - np.exp(p["f"]))

    return f, {"f": np.zeros(n), "mean": 0.0, "sd": cn.positive(1.0), "length": cn.positive(1.0)}


def large_process(rng):
    return gaussian_process(rng, 80)


def needlessly_non_centred(rng):
    """Non-centred by hand, where the data pin each group down."""
    group, x = np.repeat(np.arange(25), 200), rng.normal(size=5000)
    y = rng.binomial(1, special.expit(rng.normal(0.5, 1.5, 25)[group] + x))

    def f(p):
        eta = p["mean"] + p["sd"] * p["z"][group] + p["slope"] * x
        prior = -(p["z"] @ p["z"] + p["sd"] ** 2 / 4 + p["mean"] ** 2 / 25 + p["slope"] ** 2 / 25) / 2
        return prior + np.sum(y * eta - np.log(1 + np.exp(eta)))

    return f, {"z": np.zeros(25), "mean": 0.0, "slope": 0.0, "sd": cn.positive(1.0)}


def non_centred_walk(rng):
    y = rng.poisson(np.exp(3 + np.cumsum(rng.normal(0, 0.15, 100))))

    def f(p):
        level = p["first"] + p["sd"] * np.cumsum(p["z"])
        return np.sum(y * level - np.exp(level)) - np.sum(p["z"] ** 2) / 2 - p["sd"] - p["first"] ** 2 / 50

    return f, {"z": np.zeros(100), "first": 0.0, "sd": cn.positive(0.3)}


def league(rng):
    """Effects that sum to zero, with heavy tails, under a negative binomial."""
    home, away = np.nonzero(~np.eye(20, dtype=bool))
    attack, defence = rng.normal(0, 0.25, 20), rng.normal(0, 0.1, 20)
    goals = rng.poisson(np.exp(0.3 + attack[home] - defence[away]) * rng.gamma(8, 1 / 8, len(home)))

    def f(p):
        mean, size = np.exp(p["base"] + p["attack"][home] - p["defence"][away]), p["size"]
        lp = (
            stats.t.logpdf(p["attack"], 4, 0, p["sd"][0]).sum()
            + stats.t.logpdf(p["defence"], 4, 0, p["sd"][1]).sum()
        )
        lp += (
            np.log(p["sd"]).sum() - p["sd"].sum() - p["base"] ** 2 / 2 + stats.gamma.logpdf(size, 2, scale=10)
        )
        return lp + stats.nbinom.logpmf(goals, size, size / (size + mean)).sum()

    effects = {name: cn.sum_to_zero(np.zeros(20)) for name in ("attack", "defence")}
    return f, effects | {"base": 0.0, "sd": cn.positive(np.ones(2)), "size": cn.positive(5.0)}


def lasso(rng):
    """Laplace priors with a common scale."""
    x = rng.normal(size=(60, 40))
    y = rng.normal(x @ rng.laplace(0, 0.08, 40), 1)

    def f(p):
        lp = -np.sum(np.abs(p["b"])) / p["scale"] - 40 * np.log(p["scale"]) - p["scale"] - p["sigma"]
        return lp + stats.norm.logpdf(y, x @ p["b"], p["sigma"]).sum()

    return f, {"b": np.zeros(40), "scale": cn.positive(1.0), "sigma": cn.positive(1.0)}


def growth_curves(rng):
    """Lognormal effects in a curve that is not linear in them."""
    animal, age = np.repeat(np.arange(20), 6), np.tile(np.arange(1.0, 7), 20)
    top, rate = rng.lognormal(3, 0.15, 20), rng.lognormal(-0.7, 0.05, 20)
    y = rng.normal(top[animal] * (1 - np.exp(-rate[animal] * age)), 1)

    def f(p):
        lp = stats.norm.logpdf(y, p["top"][animal] * (1 - np.exp(-p["rate"][animal] * age)), p["sigma"]).sum()
        for k, name in enumerate(("top", "rate")):
            lp += stats.lognorm.logpdf(p[name], p["sd"][k], scale=np.exp(p["mean"][k])).sum()
        return lp - p["sd"].sum() - p["sigma"] - np.sum(p["mean"] ** 2) / 18

    effects = {"top": cn.positive(np.full(20, 10.0)), "rate": cn.positive(np.ones(20))}
    return f, effects | {"mean": np.zeros(2), "sd": cn.positive(np.ones(2)), "sigma": cn.positive(1.0)}


CASES = {
    case.__name__: case
    for case in (
        nested_loops, smoothing_spline, gamma_rates, beta_shares, correlated_slopes, crossed_ratings,
        volatility, gaussian_process, large_process, needlessly_non_centred, non_centred_walk, league, lasso,
        growth_curves,
    )
}  # fmt: skip


def posterior(name):
    return CASES[name](np.random.default_rng(0))
