"""Posteriors of other kinds and in other styles than the suite's, on simulated data.

Each takes an unconstrained vector and adds its own log-Jacobian. `stan/` has the same ones.
"""

import math

import numpy as np
from scipy import linalg, special, stats


def kalman_trend(theta, data):
    level_sd, slope_sd, noise = np.exp(theta)
    move, shocks = np.array([[1.0, 1.0], [0.0, 1.0]]), np.diag([level_sd**2, slope_sd**2])
    mean, cov, total = np.zeros(2), 10 * np.eye(2), 0.0
    for y in data["y"]:
        mean, cov = move @ mean, move @ cov @ move.T + shocks
        surprise, variance = y - mean[0], cov[0, 0] + noise**2
        gain = cov[:, 0] / variance
        mean, cov = mean + gain * surprise, cov - np.outer(gain, cov[0])
        total -= 0.5 * (np.log(variance) + surprise**2 / variance)
    return total - 0.5 * np.sum((theta + 1) ** 2)


def spatial_car(theta, data):
    base, effect, sd, field = theta[0], theta[1], np.exp(theta[2]), theta[3:]
    rate = data["exposure"] * np.exp(base + effect * data["x"] + sd * field)
    contrasts = field[data["left"]] - field[data["right"]]
    prior = -0.5 * (contrasts @ contrasts + 0.1 * field @ field + base**2 + effect**2 + sd**2) + theta[2]
    return stats.poisson.logpmf(data["y"], rate).sum() + prior


def gp_500(theta, data):
    length, size, noise = np.exp(theta)
    gaps = data["x"][:, None] - data["x"]
    factor = linalg.cho_factor(
        size**2 * np.exp(-0.5 * (gaps / length) ** 2) + noise**2 * np.eye(len(gaps)), lower=True
    )
    fit = data["y"] @ linalg.cho_solve(factor, data["y"])
    return -0.5 * fit - np.log(np.diag(factor[0])).sum() - 0.5 * theta @ theta


def multinomial(theta, data):
    weights = np.column_stack([np.zeros(data["D"]), theta.reshape(data["D"], -1)])
    log_p = special.log_softmax(data["X"] @ weights, axis=1)
    return log_p[np.arange(data["N"]), data["y"]].sum() - 0.125 * np.sum(theta**2)


def hierarchy_5000(theta, data):
    centre, spread, z = theta[0], np.exp(theta[1]), theta[2:]
    p = special.expit(centre + spread * z)
    return (
        stats.binom.logpmf(data["y"], data["trials"], p).sum()
        - 0.5 * (z @ z + centre**2 + spread**2)
        + theta[1]
    )


def volatility(theta, data):
    level, memory, sd, z = theta[0], math.tanh(theta[1]), math.exp(theta[2]), theta[3:]
    h = [level + sd * z[0] / math.sqrt(1 - memory**2)]
    for shock in z[1:]:
        h.append(level + memory * (h[-1] - level) + sd * shock)
    prior = -0.5 * (z @ z + level**2 / 4 + 4 * (theta[1] - 1.5) ** 2 + 4 * (theta[2] + 1) ** 2)
    return prior + stats.norm.logpdf(data["y"], scale=np.exp(np.array(h) / 2)).sum()


def negative_binomial(theta, data):
    size, mean = np.exp(theta[-1]), np.exp(data["X"] @ theta[:-1])
    return np.sum(stats.nbinom.logpmf(data["y"], size, size / (size + mean))) - theta @ theta / 8


def survival(theta, data):
    shape, scale, died = np.exp(theta[-1]), np.exp(data["X"] @ theta[:-1]), data["died"] == 1
    total = stats.weibull_min.logpdf(data["t"][died], shape, scale=scale[died]).sum()
    return (
        total + stats.weibull_min.logsf(data["t"][~died], shape, scale=scale[~died]).sum() - theta @ theta / 8
    )


def league(theta, data):
    advantage, spread, skill = theta[0], math.exp(theta[1]), theta[2:]
    total = 0
    for home, away, won in zip(data["home"], data["away"], data["won"], strict=True):
        p = 1 / (1 + math.exp(-(advantage + skill[home] - skill[away])))
        total += math.log(p) if won else math.log(1 - p)
    return total + stats.norm(0, spread).logpdf(skill).sum() - 0.5 * (advantage**2 + theta[1] ** 2)


def robust_regression(theta, data):
    *slopes, log_scale, log_df = theta
    errors = stats.t(df=np.exp(log_df), scale=np.exp(log_scale))
    return errors.logpdf(data["y"] - np.dot(data["X"], slopes)).sum() - theta @ theta / 18


def _eccentric_anomaly(mean_anomaly, eccentricity):
    anomaly = mean_anomaly
    for _ in range(6):
        anomaly = anomaly - (anomaly - eccentricity * np.sin(anomaly) - mean_anomaly) / (
            1 - eccentricity * np.cos(anomaly)
        )
    return anomaly


def exoplanet(theta, data):
    period, e, phase, angle = 10 + 0.01 * theta[0], 0.8 * special.expit(theta[1]), theta[2] / 3, theta[3] / 3
    anomaly = _eccentric_anomaly(2 * np.pi * data["t"] / period + phase, e)
    true = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(anomaly / 2), np.sqrt(1 - e) * np.cos(anomaly / 2))
    velocity = np.exp(theta[4]) * (np.cos(true + angle) + e * np.cos(angle))
    variance = data["error"] ** 2 + np.exp(2 * theta[5])
    return -0.5 * (np.sum((data["v"] - velocity) ** 2 / variance + np.log(variance)) + theta @ theta)


def occupancy(theta, data):
    total = -np.sum(theta**2) / 8
    for site in range(data["S"]):
        present = special.expit(theta[0] + theta[1] * data["cover"][site])
        chances = special.expit(theta[2] + theta[3] * data["wind"][site])
        history = np.prod(np.where(data["y"][site] == 1, chances, 1 - chances))
        total += (
            np.log(present * history) if data["y"][site].any() else np.log(present * history + 1 - present)
        )
    return total


SIZES = {
    kalman_trend: 3, spatial_car: 403, gp_500: 3, multinomial: 32, hierarchy_5000: 5000, volatility: 503,
    negative_binomial: 7, survival: 6, league: 62, robust_regression: 10, exoplanet: 6, occupancy: 4,
}  # fmt: skip


def start(name):
    return np.zeros(SIZES[globals()[name]])


def load(name):
    rng = np.random.default_rng(0)

    def design(rows, columns):
        X = np.column_stack([np.ones(rows), rng.normal(size=(rows, columns - 1))])
        return X, X @ rng.normal(0, 0.4, columns), {"N": rows, "D": columns, "X": X}

    match name:
        case "kalman_trend":
            level = np.cumsum(np.cumsum(rng.normal(0, 0.1, 300)) + rng.normal(0, 0.4, 300))
            return {"N": 300, "y": rng.normal(level, 0.7)}
        case "spatial_car":
            cells = np.arange(400).reshape(20, 20)
            left, right = np.append(cells[:-1], cells[:, :-1]), np.append(cells[1:], cells[:, 1:])
            x, exposure = rng.normal(size=400), rng.uniform(2, 20, 400)
            y = rng.poisson(exposure * np.exp(0.3 * x + 0.5 * np.sin(cells / 70 + cells % 20 / 4).ravel()))
            return {
                "N": 400,
                "E": len(left),
                "left": left,
                "right": right,
                "x": x,
                "exposure": exposure,
                "y": y,
            }
        case "gp_500":
            x = np.sort(rng.uniform(0, 30, 500))
            return {"N": 500, "x": x, "y": rng.normal(np.sin(x) + 0.5 * np.cos(2.3 * x), 0.3)}
        case "multinomial":
            X, _, data = design(2000, 8)
            return data | {
                "K": 5,
                "y": np.argmax(X @ rng.normal(0, 0.5, (8, 5)) + rng.gumbel(size=(2000, 5)), axis=1),
            }
        case "hierarchy_5000":
            trials = rng.integers(1, 12, 4998)
            return {
                "N": 4998,
                "trials": trials,
                "y": rng.binomial(trials, special.expit(rng.normal(-0.5, 0.6, 4998))),
            }
        case "volatility":
            h = np.convolve(rng.normal(0, 0.3, 600), 0.92 ** np.arange(101), "valid")
            return {"N": 500, "y": rng.normal(0, np.exp(h / 2))}
        case "negative_binomial":
            _, eta, data = design(3000, 6)
            return data | {"y": rng.negative_binomial(4, 4 / (4 + np.exp(1.5 + eta)))}
        case "survival":
            _, eta, data = design(2000, 5)
            life, end = np.exp(eta) * rng.weibull(1.5, 2000), rng.uniform(0.2, 3, 2000)
            return data | {"t": np.minimum(life, end), "died": (life < end).astype(int)}
        case "league":
            home, skill = rng.integers(0, 60, 2500), rng.normal(size=60)
            away = (home + rng.integers(1, 60, 2500)) % 60
            won = rng.binomial(1, special.expit(0.3 + skill[home] - skill[away]))
            return {"N": 2500, "K": 60, "home": home, "away": away, "won": won}
        case "robust_regression":
            _, eta, data = design(2000, 8)
            return data | {"y": eta + 0.5 * rng.standard_t(4, 2000)}
        case "exoplanet":
            t, error = np.sort(rng.uniform(-60, 60, 150)), rng.uniform(0.2, 0.4, 150)
            anomaly = _eccentric_anomaly(2 * np.pi * t / 10, 0.3)
            v = 2 * ((np.cos(anomaly) - 0.3) / (1 - 0.3 * np.cos(anomaly)) + 0.3)
            return {"N": 150, "t": t, "error": error, "v": rng.normal(v, np.hypot(error, 0.3))}
        case "occupancy":
            cover, wind = rng.normal(size=400), rng.normal(size=(400, 5))
            y = rng.binomial(1, special.expit(0.4 + cover))[:, None] * rng.binomial(
                1, special.expit(-0.3 - wind)
            )
            return {"S": 400, "V": 5, "cover": cover, "wind": wind, "y": y}
