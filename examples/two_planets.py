"""One planet or two? Radial velocities, with priors that span periods from 2 to 200 days.

The data are simulated: two planets, with periods of 11.3 and 47.8 days. The likelihood has a peak at many
periods, so each model is fitted by parallel tempering, which also gives its evidence.
"""

import numpy as np

import cobnut as cn

PLANET = ["period", "amplitude", "eccentricity", "periastron", "phase"]


def velocity(t, period, amplitude, e, periastron, phase):
    mean_anomaly = 2 * np.pi * t / period + phase - periastron
    anomaly = mean_anomaly + e * np.sin(mean_anomaly)
    for _ in range(3):  # Newton's method on Kepler's equation
        anomaly -= (anomaly - e * np.sin(anomaly) - mean_anomaly) / (1 - e * np.cos(anomaly))
    along, across = np.cos(anomaly) - e, np.sqrt(1 - e**2) * np.sin(anomaly)
    towards = (along * np.cos(periastron) - across * np.sin(periastron)) / (1 - e * np.cos(anomaly))
    return amplitude * (towards + e * np.cos(periastron))


def log_likelihood(theta, t, observed, error):
    model = theta[0]
    for first in range(2, len(theta), 5):
        model = model + velocity(t, *theta[first : first + 5])
    variance = error**2 + theta[1] ** 2
    return -0.5 * np.sum((observed - model) ** 2 / variance + np.log(2 * np.pi * variance))


def prior_transform(u):
    """The planets are in order of period, so that each has a column of its own in the table."""
    theta = np.empty(len(u))
    theta[0], theta[1] = 20 * u[0] - 10, 5 * u[1]
    share = 0.0
    for first in range(2, len(u), 5):
        share = 1 - (1 - share) * (1 - u[first]) ** (5 / (len(u) - first))
        theta[first] = 2 * 100**share
        theta[first + 1], theta[first + 2] = 20 * u[first + 1], 0.6 * u[first + 2]
        theta[first + 3], theta[first + 4] = 2 * np.pi * u[first + 3], 2 * np.pi * u[first + 4]
    return theta


rng = np.random.default_rng(0)
t, error = np.sort(rng.uniform(-100, 100, 40)), np.full(40, 2.0)
observed = velocity(t, 11.3, 8, 0.1, 1.0, 2.0) + velocity(t, 47.8, 5, 0.25, 4.0, 0.1) + rng.normal(0, 2.2, 40)

fits = {}
for label, planets in (("one planet", "b"), ("two planets", "bc")):
    names = ["offset", "jitter", *(f"{name}_{planet}" for planet in planets for name in PLANET)]
    fits[label] = cn.tempering(
        log_likelihood, prior_transform=prior_transform, names=names, args=(t, observed, error), seed=1
    )
    print(fits[label], end="\n\n")
print(cn.compare(fits, method="evidence"))
