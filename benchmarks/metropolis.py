"""The course's million Metropolis-Hastings sweeps, beside the same loop in plain Python with scipy.stats.

python benchmarks/metropolis.py

Both run one chain on one core. cobnut's time is the whole call: compiling, sampling and diagnostics.
The plain loop is timed on fewer sweeps and scaled up. It keeps the current log density between steps,
which halves the work of the course's own loop.
"""

import time
import warnings

import numpy as np
from scipy import stats

import cobnut as cn

SWEEPS, PLAIN_SWEEPS = 1_000_000, 3000
START = [5.5, 2.0, 5.0]


def log_posterior(theta, x, y):
    b0, b1, sd = theta
    if sd <= 0:
        return np.nan
    prior = (
        stats.norm.logpdf(b0, 0, 100) + stats.norm.logpdf(b1, 0, 100) + stats.gamma.logpdf(sd, 1, scale=100)
    )
    return np.sum(stats.norm.logpdf(y, b0 + b1 * x, sd)) + prior


def plain_python(x, y, n_sweeps):
    rng, theta, draws = np.random.default_rng(1), np.array(START), np.empty((n_sweeps, 3))
    current = log_posterior(theta, x, y)
    for sweep in range(n_sweeps):
        for j in range(3):
            star = theta.copy()
            if j < 2:
                star[j] = rng.normal(theta[j], 0.5)
                correction = stats.norm.logpdf(theta[j], star[j], 0.5) - stats.norm.logpdf(
                    star[j], theta[j], 0.5
                )
            else:
                star[j] = rng.gamma(2)
                correction = stats.gamma.logpdf(theta[j], 2) - stats.gamma.logpdf(star[j], 2)
            proposed = log_posterior(star, x, y)
            if np.log(rng.random()) < proposed - current + correction:
                theta, current = star, proposed
        draws[sweep] = theta
    return draws


def compiled(x, y, n_sweeps):
    walk, gamma = cn.proposals.normal(0.5), cn.proposals.independent(cn.dist.gamma(shape=2))
    options = {"args": (x, y), "proposals": [walk, walk, gamma], "n_threads": 1, "progress": False}
    return cn.metropolis(log_posterior, START, 0, n_sweeps, 1, 1, **options)


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


if __name__ == "__main__":
    warnings.simplefilter("ignore", cn.SamplingWarning)
    x = np.tile(np.arange(101.0), 10)
    y = np.random.default_rng(0).normal(1 + 0.2 * x, 1.5)
    # The sampler itself is compiled once per machine, on another density.
    cn.metropolis(lambda theta: -theta @ theta, [0.0], progress=False)
    fit, seconds = timed(compiled, x, y, SWEEPS)
    plain_seconds = timed(plain_python, x, y, PLAIN_SWEEPS)[1] * SWEEPS / PLAIN_SWEEPS
    print(f"cobnut        {seconds:8.2f} s for {SWEEPS:,} sweeps")
    print(f"plain Python  {plain_seconds:8.0f} s, from {PLAIN_SWEEPS:,} sweeps")
    print(f"ratio         {plain_seconds / seconds:8.0f} (the target is 300)")
    print("accepted     ", "  ".join(f"{rate:.2%}" for rate in fit.accept_rate[:, 0]))
