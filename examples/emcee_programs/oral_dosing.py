"""One-compartment kinetics after repeated oral doses, with weight scaling and a detection limit."""

import math

import numpy as np
import pandas as pd
from scipy.stats import norm

LLOQ = 0.25
labels = ["CL", "V", "ka", "prop_err", "add_err"]
LIMITS = {"CL": (0.1, 20), "V": (5, 200), "ka": (0.4, 6), "prop": (0.01, 1), "add": (0.0, 1)}


def concentration(t, doses, CL, V, ka):
    ke = CL / V
    conc = np.zeros(len(t))
    for dose_time, amount in doses:
        dt = t - dose_time
        on = dt > 0
        conc[on] += amount * ka / (V * (ka - ke)) * (np.exp(-ke * dt[on]) - np.exp(-ka * dt[on]))
    return conc


def log_prob(theta, subjects):
    for i, (low, high) in enumerate(LIMITS.values()):
        if theta[i] <= low or theta[i] >= high:
            return float("-inf"), 0.0, 0.0
    CL, V, ka, prop, add = theta
    loglik = 0.0
    for s in subjects:
        obs = s["obs"]
        size = s["weight"] / 70
        pred = concentration(obs["TIME"].values, s["doses"], CL * size**0.75, V * size, ka)
        sd = np.sqrt((prop * pred) ** 2 + add**2)
        blq = (obs["DV"] < LLOQ).values
        loglik += np.sum(norm.logpdf(obs.loc[~blq, "DV"], pred[~blq], sd[~blq]))
        if blq.any():
            loglik += np.sum(norm.logcdf((LLOQ - pred[blq]) / sd[blq]))
    half_life = math.log(2) * V / CL
    return loglik - math.log(CL) - math.log(V), half_life, 200 / CL


rng = np.random.default_rng(77)
p0 = np.array([4.0, 35.0, 1.3, 0.15, 0.1])
subjects = []
for _ in range(8):
    weight = rng.uniform(50, 100)
    doses = [(12.0 * j, 200.0) for j in range(rng.integers(1, 4))]
    times = np.sort(np.r_[0.5, 1.5, rng.uniform(2, 60, rng.integers(4, 10))])
    true = concentration(times, doses, 4.0 * (weight / 70) ** 0.75, 35.0 * weight / 70, 1.3)
    observed = pd.DataFrame({"TIME": times, "DV": rng.normal(true, np.hypot(0.15 * true, 0.1))})
    subjects.append({"weight": weight, "doses": doses, "obs": observed})
args = (subjects,)
