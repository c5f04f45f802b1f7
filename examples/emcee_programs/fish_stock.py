"""A Schaefer surplus-production model of a fishery, fitted to a catch-rate index."""

import numpy as np

labels = ["r", "K", "log_q", "sigma"]


def project(r, K, catch):
    biomass = [K]
    for c in catch[:-1]:
        B = biomass[-1]
        biomass.append(max(B + r * B * (1 - B / K) - c, 0.001 * K))
    return np.array(biomass)


def log_prob(pars, catch, cpue, verbose=False):
    r, K, log_q, sigma = pars
    if min(r, K, sigma) <= 0:
        return -1e300, {"MSY": np.nan, "depletion": np.nan}
    if r > 1.5 or K > 2e4:
        return -np.inf, {"MSY": np.nan, "depletion": np.nan}

    B = project(r, K, catch)
    ll = 0
    for year in range(len(catch)):
        if np.isnan(cpue[year]):
            continue
        dev = np.log(cpue[year]) - log_q - np.log(B[year])
        ll += -np.log(sigma) - dev**2 / (2 * sigma**2)
    prior = -0.5 * ((np.log(r) - np.log(0.35)) / 0.3) ** 2 - np.log(r) - np.log(K) - np.log(sigma)
    if verbose:
        print(f"r={r:.3f} K={K:.0f} ll={ll:.2f}")
    return ll + prior, {"MSY": r * K / 4, "depletion": B[-1] / K}


np.random.seed(1954)
p0 = np.array([0.35, 3000.0, -6.0, 0.12])
catch = np.r_[np.linspace(60, 380, 14), np.linspace(340, 130, 8), np.full(13, 120.0)]
cpue = np.exp(-6.0) * project(0.35, 3000.0, catch) * np.random.lognormal(0, 0.12, len(catch))
cpue[[0, 1, 9]] = np.nan
args = (catch, cpue)
