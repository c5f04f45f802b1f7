"""Twelve patients take a tablet every 12 hours. Absorption starts after a lag, and elimination saturates."""

import numpy as np
from scipy import stats
from scipy.integrate import solve_ivp

import cobnut as cn

PATIENTS, DOSE, INTERVAL, DOSES = 12, 100.0, 12.0, 3
AFTER_DOSE = np.array([1.0, 2.0, 4.0, 8.0, 11.5])  # when blood is drawn
truth = {
    "absorption": 1.1,
    "lag": 0.4,
    "v_max": 20.0,
    "k_m": 3.0,
    "volume": 25.0,
    "spread": 0.25,
    "noise": 0.08,
}


def change(t, amounts, p, volume):
    gut, blood = amounts
    level = blood / volume
    return [-p["absorption"] * gut, p["absorption"] * gut - p["v_max"] * level / (p["k_m"] + level)]


def levels(p, volume):
    """One solve for each dose, from the moment it reaches the gut until the next does."""
    amounts, seen = np.zeros(2), np.empty((DOSES, len(AFTER_DOSE)))
    for k in range(DOSES):
        start, end = k * INTERVAL + p["lag"], (k + 1) * INTERVAL + p["lag"]
        times = np.append(k * INTERVAL + AFTER_DOSE, end)
        path = solve_ivp(
            change, (start, end), amounts + np.array([DOSE, 0]), t_eval=times, args=(p, volume), rtol=1e-5
        ).y
        seen[k], amounts = path[1, :-1] / volume, path[:, -1]
    return seen


def log_post(p, measured):
    total = stats.norm.logpdf(p["log_volume"], np.log(p["volume"]), p["spread"]).sum()
    for patient in range(PATIENTS):
        expected = levels(p, np.exp(p["log_volume"][patient]))
        total += stats.norm.logpdf(np.log(measured[patient]), np.log(expected), p["noise"]).sum()
    guesses = {"absorption": 1, "v_max": 15, "k_m": 2, "volume": 30, "spread": 0.2, "noise": 0.1}
    return total + sum(stats.lognorm.logpdf(p[name], 0.7, scale=guess) for name, guess in guesses.items())


rng = np.random.default_rng(1)
volumes = truth["volume"] * rng.lognormal(0, truth["spread"], PATIENTS)
measured = np.array([levels(truth, volume) for volume in volumes])
measured *= rng.lognormal(0, truth["noise"], measured.shape)

start = {
    **{
        name: cn.positive(value)
        for name, value in (("absorption", 1), ("v_max", 15), ("k_m", 2), ("volume", 30))
    },
    "lag": cn.bounded(0.5, 0, 1),
    "spread": cn.positive(0.2),
    "noise": cn.positive(0.3),
    "log_volume": np.full(PATIENTS, np.log(30)),
}
fit = cn.nuts(log_post, start, data=measured, n_samples=500, seed=1)
print(cn.precis(fit))
print("\nsimulated with", truth)
