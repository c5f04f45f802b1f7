"""Small targets for the samplers' tests, each compiled once, and a test of draws against known moments."""

from functools import cache

import numpy as np
import pytest

import cobnut as cn
from cobnut.results.diagnostics.convergence import convergence

# For runs that are too short or too poorly tuned to converge, on purpose.
unconverged = pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")

# A normal variate exceeds this 6 times in 10 million. With estimated errors it is nearer 1 in 100,000.
Z_LIMIT = 5.0


def normal_density(x, mean, precision):
    return -0.5 * (x - mean) @ precision @ (x - mean)


def gaussian(covariance, mean=0.0, start=0.0):
    dim = len(covariance)
    return cn.compile(
        normal_density, np.zeros(dim) + start, args=(np.zeros(dim) + mean, np.linalg.inv(covariance))
    )


MEAN = np.array([1.0, -20.0, 0.0])
COVARIANCE = np.array([[1.0, 8.0, 0.0], [8.0, 100.0, 0.03], [0.0, 0.03, 1e-4]])


@cache
def correlated():
    return gaussian(COVARIANCE, MEAN)


def largest_z(draws, mean, sd, reference_draws=np.inf):
    """The largest error of a mean or sd in units of its Monte Carlo error, the reference's included."""
    figures = convergence(draws)
    squares = ((draws - figures.mean) ** 2).reshape(-1, draws.shape[2])
    mean_error = np.hypot(figures.mcse_mean, sd / np.sqrt(reference_draws))
    sd_error = np.hypot(figures.mcse_sd, squares.std(axis=0) / (2 * figures.sd * np.sqrt(reference_draws)))
    return np.max([np.abs(figures.mean - mean) / mean_error, np.abs(figures.sd - sd) / sd_error])


def same_draws(a, b):
    assert a.draws.shape == b.draws.shape
    return np.array_equal(a.draws, b.draws) and all(np.array_equal(a.stats[k], b.stats[k]) for k in a.stats)
