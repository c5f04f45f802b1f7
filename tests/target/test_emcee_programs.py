"""Twelve log posteriors written for emcee run unchanged, and agree with emcee."""

import emcee_runs
import numpy as np
import pytest

import cobnut as cn
from cobnut.compiler.program import Program
from cobnut.target.spaces import Space

# These two spend seconds in compiling.
QUICK = [
    pytest.param(name, marks=[pytest.mark.slow] * (name in ("seir_outbreak", "oral_dosing")))
    for name in emcee_runs.NAMES
]
# emcee would need minutes for each of these in plain Python. It runs on their compiled values, with no
# rewrites and no work on walls, and those are compared with Python's along its chain.
COSTLY = ("dose_response", "garch_returns", "mark_recapture", "oral_dosing", "seir_outbreak", "serosurvey")
N_BOUNDED = {
    **{"dose_response": 8, "emission_lines": 6, "fish_stock": 3, "garch_returns": 5, "mark_recapture": 2},
    **{"oral_dosing": 5, "power_spectrum": 5, "radial_velocity": 6, "seir_outbreak": 5, "serosurvey": 5},
    **{"stellar_isochrone": 4, "supernovae": 3},
}


@pytest.mark.parametrize("name", QUICK)
def test_value_gradient_and_bounds(name):
    log_prob, p0, args = emcee_runs.load(name)
    target = cn.compile(log_prob, p0, args=args)

    def plain(theta):
        result = log_prob(theta, *args)
        return result[0] if isinstance(result, tuple) else result

    x = p0 * (1 + 1e-3 * np.cos(np.arange(len(p0))))
    value, gradient = target.value_and_grad(x)
    assert value == pytest.approx(plain(x), rel=1e-6)
    slopes = np.array([plain(x + step) - plain(x - step) for step in np.diag(1e-5 * x)]) / 2e-5
    np.testing.assert_allclose(gradient * x, slopes, atol=1e-4 * np.abs(slopes).max())

    bounds = target.within_walls.inferred_bounds
    assert len(bounds) == N_BOUNDED[name]
    for label, ends in bounds.items():
        for end, outwards in zip(ends, (-1e-9, 1e-9), strict=True):
            beyond = np.where(np.array(target.names) == label, end + outwards * (1 + abs(end)), x)
            assert np.isinf(end) or not plain(beyond) > -1e299


@pytest.mark.slow
@pytest.mark.parametrize("name", emcee_runs.NAMES)
def test_the_posterior_agrees_with_a_long_emcee_run(name):
    """Means and quartiles within 4.5 standard errors: a false alarm in about 700 runs of all twelve."""
    import emcee

    log_prob, p0, args = emcee_runs.load(name)
    fit = cn.nuts(log_prob, p0, args=args, n_samples=2500, seed=1)
    walkers = p0 * (1 + 1e-3 * np.random.default_rng(1).normal(size=(4 * len(p0), len(p0))))
    if name in COSTLY:
        plain = cn.compile(log_prob, p0, args=args).density(Space.NATURAL).function
        stand_in = Program(plain, len(p0), rewrite=False).value
        chain = emcee_runs.run_emcee(stand_in, (), walkers, 3000, seed=1)[0][750:]
        visited = chain[::300].reshape(-1, len(p0))
        np.testing.assert_allclose([*map(stand_in, visited)], [*map(plain, visited)], rtol=1e-6, atol=1e-4)
    else:
        chain = emcee_runs.run_emcee(log_prob, args, walkers, 3000, seed=1)[0][750:]
    quartiles = np.quantile(fit.flat, [0.25, 0.75], axis=0)
    for statistic in (lambda x: x, lambda x: 1.0 * (x < quartiles[0]), lambda x: 1.0 * (x > quartiles[1])):
        means, variance = [], 0.0
        for values in (statistic(fit.draws), statistic(chain)):
            # The average over walkers is one series, whose autocorrelation includes their coupling.
            series = values.mean(axis=1)
            tau = np.maximum(emcee.autocorr.integrated_time(values, tol=0), 1)
            variance += (
                tau * np.maximum(series.var(axis=0), values.var(axis=(0, 1)) / values.shape[1]) / len(series)
            )
            means.append(series.mean(axis=0))
        assert (np.abs(means[0] - means[1]) < 4.5 * np.sqrt(variance)).all()
