"""GJR-GARCH(1,1) with Student-t innovations for daily returns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import gammaln

labels = ["mu", "omega", "alpha", "gamma", "beta", "nu"]


@dataclass
class Params:
    mu: float
    omega: float
    alpha: float
    gamma: float
    beta: float
    nu: float

    @property
    def persistence(self) -> float:
        return self.alpha + self.gamma / 2 + self.beta

    def is_valid(self) -> bool:
        positive = self.omega > 0 and self.alpha >= 0 and self.gamma >= 0 and self.beta >= 0
        return positive and 2.1 < self.nu < 60 and self.persistence < 1


def conditional_variance(p: Params, eps: np.ndarray) -> np.ndarray:
    h = np.empty_like(eps)
    h[0] = eps.var()
    for t in range(1, len(eps)):
        shock = p.alpha + p.gamma * (eps[t - 1] < 0)
        h[t] = p.omega + shock * eps[t - 1] ** 2 + p.beta * h[t - 1]
    return h


def log_prob(x: np.ndarray, returns: pd.Series) -> float:
    p = Params(*x)
    if not p.is_valid():
        return -np.inf
    eps = (returns - p.mu).values
    h = conditional_variance(p, eps)
    const = gammaln((p.nu + 1) / 2) - gammaln(p.nu / 2) - 0.5 * np.log(np.pi * (p.nu - 2))
    ll = const - 0.5 * np.log(h) - (p.nu + 1) / 2 * np.log1p(eps**2 / (h * (p.nu - 2)))
    total = float(ll.sum()) - 0.1 * p.nu
    return total if np.isfinite(total) else -np.inf


rng = np.random.default_rng(1987)
p0 = np.array([0.04, 0.1, 0.06, 0.14, 0.75, 7.0])
simulated, variance = [], 0.8
for innovation in rng.standard_t(7, 1000) * np.sqrt(5 / 7):
    e = np.sqrt(variance) * innovation
    simulated.append(0.04 + e)
    variance = 0.1 + (0.06 + 0.14 * (e < 0)) * e**2 + 0.75 * variance
args = (pd.Series(simulated, index=pd.bdate_range("2019-01-01", periods=1000), name="ret"),)
