"""Cormack-Jolly-Seber survival of ringed birds, with a winter covariate."""

import numpy as np

labels = ["phi_intercept", "phi_winter", "p_female", "p_male"]


def inv_logit(x):
    return 1.0 / (1.0 + np.exp(-x))


def never_seen_again(phi, p):
    T = len(phi) + 1
    chi = np.ones(T)
    for t in reversed(range(T - 1)):
        chi[t] = (1 - phi[t]) + phi[t] * (1 - p) * chi[t + 1]
    return chi


def log_prob(theta, histories, sex, winter):
    a, b = theta[0], theta[1]
    detection = theta[2:]
    if not np.all((detection > 0) & (detection < 1)):
        return -np.inf
    phi = inv_logit(a + b * winter)
    chi = [never_seen_again(phi, p) for p in detection]

    logL = 0.0
    for history, s in zip(histories, sex, strict=True):
        seen = np.where(history == 1)[0]
        first, last = seen[0], seen[-1]
        p = detection[s]
        for t in range(first + 1, last + 1):
            logL += np.log(phi[t - 1])
            logL += np.log(p) if history[t] else np.log(1 - p)
        logL += np.log(chi[s][last])
    return logL - (a**2 + b**2) / (2 * 1.5**2)


rng = np.random.default_rng(1965)
p0 = np.array([0.6, -0.5, 0.6, 0.8])
winter = rng.normal(size=7)
sex = rng.integers(0, 2, 150)
histories = np.zeros((150, 8), dtype=int)
for bird in range(150):
    ringed = rng.integers(0, 7)
    histories[bird, ringed] = 1
    for year in range(ringed + 1, 8):
        if rng.random() > inv_logit(0.6 - 0.5 * winter[year - 1]):
            break
        histories[bird, year] = rng.random() < p0[2 + sex[bird]]
args = (histories, sex, winter)
