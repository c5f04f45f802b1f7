"""An SEIR model with a lockdown, fitted to daily reported cases."""

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.stats import gamma, lognorm, nbinom, uniform

N = 500_000
LOCKDOWN = 30
labels = ["R0", "reduction", "infectious_period", "log_I0", "k"]


def deriv(y, t, beta, reduction, sigma, gam):
    S, E, I, C = y
    b = beta * (1 - reduction / (1 + np.exp(-(t - LOCKDOWN))))
    return -b * S * I / N, b * S * I / N - sigma * E, sigma * E - gam * I, sigma * E


def incidence(theta, days):
    R0, reduction, D, log_I0, _ = theta
    I0 = np.exp(log_I0)
    y0 = [N - 2 * I0, I0, I0, 0]
    t = np.arange(days + 1)
    sol = odeint(deriv, y0, t, args=(R0 / D, reduction, 1 / 4.0, 1 / D))
    return np.diff(sol[:, 3])


def log_prior(theta):
    R0, reduction, D, log_I0, k = theta
    return (
        lognorm.logpdf(R0, s=0.4, scale=2.5)
        + uniform.logpdf(reduction, 0, 1)
        + gamma.logpdf(D, a=25, scale=0.2)
        + uniform.logpdf(log_I0, loc=0, scale=6)
        + gamma.logpdf(k, 2, scale=10)
    )


def log_prob(theta, df, reporting=0.4):
    lp = log_prior(theta)
    if not np.isfinite(lp):
        return -np.inf
    mu = np.clip(reporting * incidence(theta, len(df)), 1e-6, None)
    k = theta[4]
    return lp + nbinom.logpmf(df["cases"].values, k, k / (k + mu)).sum()


p0 = np.array([2.8, 0.72, 5.0, 3.0, 15.0])
expected = 0.4 * incidence(p0, 70)
cases = np.random.default_rng(2020).negative_binomial(15, 15 / (15 + expected))
args = (pd.DataFrame({"date": pd.date_range("2020-03-01", periods=70), "cases": cases}),)
