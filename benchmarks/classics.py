"""Well-known kinds of hierarchy, on simulated data, each with a Stan program in the same parametrisation.

A case gives a function, its start, and the data for Stan, whose indices count from one.
"""

import numpy as np
from numpy import exp, log, zeros
from scipy.special import expit, log_expit
from scipy.stats import binom, cauchy, expon, gamma, invgamma, lognorm, multivariate_normal, norm, t

import cobnut as cn


def rats(rng):
    """A line for each animal, under flat priors on the sds."""
    age = np.arange(-14.0, 15, 7)
    y = rng.normal(rng.normal(240, 14, (30, 1)) + rng.normal(6, 0.3, (30, 1)) * age, 6)

    def f(p):
        lp = norm.logpdf(p["mean"], 0, 100).sum()
        for k, name in enumerate(("level", "growth")):
            lp += norm.logpdf(p[name], p["mean"][k], p["sd"][k]).sum()
        return lp + norm.logpdf(y, p["level"][:, None] + np.outer(p["growth"], age), p["sd"][2]).sum()

    start = {"level": zeros(30), "growth": zeros(30), "mean": zeros(2), "sd": cn.positive(np.ones(3))}
    return f, start, {"age": age, "y": y}


def pilots(rng):
    """Two small crossed factors, each with a mean of its own, so that only the means' sum is known."""
    group, scenario = np.divmod(np.arange(40), 8)
    y = rng.normal(0.4 + rng.normal(0, 0.03, 5)[group] + rng.normal(0, 0.35, 8)[scenario], 0.22)

    def f(p):
        lp = norm.logpdf(p["mean"]).sum() + norm.logpdf(p["a"], 10 * p["mean"][0], p["sd"][0]).sum()
        lp += norm.logpdf(p["b"], 10 * p["mean"][1], p["sd"][1]).sum()
        return lp + norm.logpdf(y, p["a"][group] + p["b"][scenario], p["sd"][2]).sum()

    start = {"a": zeros(5), "b": zeros(8), "mean": zeros(2), "sd": cn.bounded(np.ones(3), 0, 100)}
    return f, start, {"group": group + 1, "scenario": scenario + 1, "y": y}


def seeds(rng):
    """Overdispersed binomials, with a vague gamma prior on a precision."""
    one, other = rng.integers(0, 2, (2, 21))
    x, n = np.column_stack([np.ones(21), one, other, one * other]), rng.integers(4, 80, 21)
    y = rng.binomial(n, expit(x @ [-0.5, 0.1, 1.3, -0.8] + rng.normal(0, 0.28, 21)))

    def f(p):
        lp = norm.logpdf(p["alpha"], 0, 1000).sum() + gamma.logpdf(p["tau"], 1e-3, scale=1e3)
        lp += norm.logpdf(p["b"], 0, 1 / np.sqrt(p["tau"])).sum()
        return lp + binom.logpmf(y, n, expit(x @ p["alpha"] + p["b"])).sum()

    return f, {"alpha": zeros(4), "tau": cn.positive(1.0), "b": zeros(21)}, {"x": x, "n": n, "y": y}


def items(rng):
    """Two-parameter item response, where an item's log slope and difficulty are correlated."""
    truth = rng.multivariate_normal([0, 0], [[0.04, 0.05], [0.05, 1]], 20)
    y = rng.binomial(1, expit(exp(truth[:, 0]) * (rng.normal(size=(200, 1)) - truth[:, 1])))

    def f(p):
        xi, sd, r = p["xi"].T, p["sd"], p["r"]
        covariance = np.array([[sd[0] ** 2, r * sd[0] * sd[1]], [r * sd[0] * sd[1], sd[1] ** 2]])
        lp = multivariate_normal.logpdf(xi, p["mean"], covariance).sum() + 3 * log(1 - r**2)
        lp += norm.logpdf(p["ability"]).sum() + norm.logpdf(p["mean"], 0, [1, 5]).sum() - 0.1 * sd.sum()
        eta = exp(xi[:, 0]) * (p["ability"][:, None] - xi[:, 1])
        return lp + np.sum(log_expit((2 * y - 1) * eta))

    start = {"ability": zeros(200), "xi": zeros((2, 20)), "mean": zeros(2), "sd": cn.positive(np.ones(2))}
    return f, start | {"r": cn.bounded(0.0, -1, 1)}, {"y": y}


def recapture(rng):
    """Animals differ in how easily they are caught, and those never seen may not exist."""
    y = rng.binomial(5, expit(rng.normal(-1, 0.8, 250))) * (np.arange(250) < 110)

    def f(p):
        eta, share = log(p["p"] / (1 - p["p"])) + p["eps"], p["share"]
        there = log(share) + y * log_expit(eta) + (5 - y) * log_expit(-eta)
        lp = np.where(y > 0, there, np.logaddexp(there, np.log1p(-share))).sum()
        return lp + norm.logpdf(p["eps"], 0, p["sd"]).sum()

    start = {"share": cn.bounded(0.5, 0, 1), "p": cn.bounded(0.5, 0, 1), "sd": cn.bounded(1.0, 0, 5)}
    return f, start | {"eps": zeros(250)}, {"y": y}


def smooths(rng):
    """Non-centred splines for the mean and for the log of the noise."""
    x = np.sort(rng.uniform(0, 1, 130))
    basis = np.cos(np.pi * np.outer(x, np.arange(1, 21))) / np.arange(1, 21) ** 1.5
    y = rng.normal(-3 * np.sin(12 * x) * exp(-30 * (x - 0.4) ** 2), exp(-2.5 + 2 * np.sin(3 * x)))

    def f(p):
        mean, log_noise = (p["base"][k] + basis @ (p["sd"][k] * p["z"][k]) for k in range(2))
        lp = (
            norm.logpdf(p["z"]).sum()
            + t.logpdf(p["sd"], 3, 0, 10).sum()
            + t.logpdf(p["base"], 3, 0, 10).sum()
        )
        return lp + norm.logpdf(y, mean, exp(log_noise)).sum()

    return f, {"base": zeros(2), "z": zeros((2, 20)), "sd": cn.positive(np.ones(2))}, {"basis": basis, "y": y}


def losses(rng):
    """An insurer's triangle: a lognormal loss ratio for each year, times a Weibull growth curve."""
    year, lag = np.nonzero(np.add.outer(np.arange(10), np.arange(10)) < 10)
    grown = 1 - exp(-(((lag + 1) / 2.2) ** 1.4))
    y = rng.normal(rng.lognormal(-0.3, 0.05, 10)[year] * grown, 0.05)

    def f(p):
        curve = 1 - exp(-(((lag + 1) / p["time"]) ** p["shape"]))
        lp = lognorm.logpdf(p["ratio"], p["sd"], scale=exp(p["mean"])).sum() + norm.logpdf(p["mean"], 0, 0.5)
        for name in ("shape", "time", "sd", "noise"):
            lp += lognorm.logpdf(p[name], 2)
        return lp + norm.logpdf(y, p["ratio"][year] * curve, p["noise"]).sum()

    start = {name: cn.positive(1.0) for name in ("shape", "time", "sd", "noise")}
    return (
        f,
        start | {"mean": 0.0, "ratio": cn.positive(np.ones(10))},
        {"year": year + 1, "lag": lag + 1, "y": y},
    )


def basis_process(rng):
    """A Gaussian process in a basis of sines, whose weights have the sds of its spectrum."""
    x, frequency = np.sort(rng.uniform(-1, 1, 120)), np.pi * np.arange(1, 31) / 3
    basis = np.sin(np.outer(x + 1.5, frequency)) / np.sqrt(1.5)
    y = rng.normal(np.sin(5 * x) + x, 0.2)

    def f(p):
        spectrum = p["sd"] * np.sqrt(2.5066 * p["length"]) * exp(-((p["length"] * frequency) ** 2) / 4)
        lp = norm.logpdf(p["z"]).sum() + invgamma.logpdf(p["length"], 2, scale=0.5) + norm.logpdf(p["base"])
        lp += t.logpdf(p["sd"], 3) + t.logpdf(p["noise"], 3)
        return lp + norm.logpdf(y, p["base"] + basis @ (spectrum * p["z"]), p["noise"]).sum()

    start = {"base": 0.0, "z": zeros(30)} | {name: cn.positive(0.5) for name in ("sd", "length", "noise")}
    return f, start, {"basis": basis, "frequency": frequency, "y": y}


def trend(rng):
    """A local linear trend: a level and its slope both wander."""
    y = rng.normal(np.cumsum(np.cumsum(rng.normal(0, 0.02, 120)) + rng.normal(0, 0.1, 120)), 0.5)

    def f(p):
        level, slope, sd = p["level"], p["slope"], p["sd"]
        lp = cauchy.logpdf(sd).sum() + norm.logpdf(slope[0]) + norm.logpdf(y, level, sd[0]).sum()
        for k in range(1, len(y)):
            lp += norm.logpdf(level[k], level[k - 1] + slope[k - 1], sd[1])
            lp += norm.logpdf(slope[k], slope[k - 1], sd[2])
        return lp

    return f, {"level": zeros(120), "slope": zeros(120), "sd": cn.positive(np.ones(3))}, {"y": y}


def variances(rng):
    """Each laboratory has a mean and an sd of its own, and both come from populations."""
    lab = np.repeat(np.arange(25), rng.integers(2, 9, 25))
    y = rng.normal(rng.normal(10, 0.3, 25)[lab], rng.lognormal(0, 0.2, 25)[lab])

    def f(p):
        lp = norm.logpdf(p["level"], p["mean"][0], p["sd"][0]).sum() + norm.logpdf(p["mean"], 0, 10).sum()
        lp += norm.logpdf(p["log_noise"], p["mean"][1], p["sd"][1]).sum() + expon.logpdf(p["sd"]).sum()
        return lp + norm.logpdf(y, p["level"][lab], exp(p["log_noise"][lab])).sum()

    start = {"level": zeros(25), "log_noise": zeros(25), "mean": zeros(2), "sd": cn.positive(np.ones(2))}
    return f, start, {"N": len(y), "lab": lab + 1, "y": y}


CASES = {
    case.__name__: case
    for case in (rats, pilots, seeds, items, recapture, smooths, losses, basis_process, trend, variances)
}


def posterior(name):
    return CASES[name](np.random.default_rng(0))[:2]


def stan_data(name):
    return {
        key: np.asarray(value).tolist() for key, value in CASES[name](np.random.default_rng(0))[2].items()
    }
