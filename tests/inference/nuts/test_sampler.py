"""`cn.nuts` as users call it. Each comparison of moments gives a false alarm about once in 100,000."""

import math
import warnings
from functools import partial

import numpy as np
import pytest
from posteriors import COVARIANCE, MEAN, Z_LIMIT, correlated, gaussian, largest_z, same_draws, unconverged
from scipy import stats

import cobnut as cn
from cobnut.inference.nuts import chain, integrator
from cobnut.inference.nuts.adaptation.stan import StanWarmup

SD = np.sqrt(COVARIANCE.diagonal())


def run_as_plain_python(monkeypatch):
    monkeypatch.setattr(chain.advance, "bind", lambda *leading: partial(chain.advance.python, *leading))


@unconverged
@pytest.mark.parametrize("dim", [1, 5, 70])
def test_the_unchecked_kernel_stays_in_bounds_as_plain_python(dim, monkeypatch):
    run_as_plain_python(monkeypatch)
    target = gaussian(np.eye(dim) + 30)
    fit = cn.nuts(target, n_warmup=90, n_samples=5, n_chains=1, max_treedepth=4, seed=1)
    assert (fit.metric_rank[0] > 0) == (dim > 1)


@pytest.mark.parametrize("adaptation", ["auto", "stan"])
def test_draws_of_a_gaussian_have_its_distribution(adaptation):
    fit = cn.nuts(correlated(), n_samples=20_000, seed=1, adaptation=adaptation)
    assert largest_z(fit.draws, MEAN, SD) < Z_LIMIT
    # Every twentieth draw is as good as independent. False alarms: 1 in 10,000.
    assert stats.kstest(-2 * fit.lp[::20].ravel(), "chi2", args=(3,)).pvalue > 1e-4


@unconverged
def test_the_same_check_catches_a_sampler_that_ignores_energy_errors(monkeypatch):
    leapfrog = integrator.Integrator.leapfrog

    def half_the_potential(self, start, point, before, after, step):
        status, energy = leapfrog(self, start, point, before, after, step)
        return status, energy + 0.5 * integrator.log_density_of(point)

    target = cn.Target.from_callable(lambda x: (-0.5 * x @ x, -x), np.zeros(1))
    options = {"n_warmup": 0, "step_size": 0.9, "n_samples": 3000, "n_chains": 1, "seed": 1}
    assert largest_z(cn.nuts(target, **options).draws, 0, 1) < Z_LIMIT
    monkeypatch.setattr(integrator.Integrator, "leapfrog", half_the_potential)
    run_as_plain_python(monkeypatch)
    assert largest_z(cn.nuts(target, **options).draws, 0, 1) > Z_LIMIT


def test_constrained_parameters_come_back_on_the_users_scale():
    def log_post(p):
        return 2 * np.log(p["rate"]) - 2 * p["rate"] + np.log(p["shares"]) @ np.array([0.0, 1.0, 2.0])

    theta0 = {"rate": cn.positive(1.0), "shares": cn.simplex([0.3, 0.3, 0.4])}
    fit = cn.nuts(log_post, theta0, n_samples=5000, seed=2)
    shares = stats.dirichlet([1, 2, 3])
    assert fit["shares"].shape == (5000, 4, 3)
    assert largest_z(fit.draws, [1.5, *shares.mean()], np.sqrt([0.75, *shares.var()])) < Z_LIMIT


@unconverged
def test_the_fields_have_the_vignettes_layout():
    fit = cn.nuts(correlated(), None, 150, 70, 2, 3, save_warmup=True)
    assert fit.draws.shape == (70, 2, 3)
    for name in ("lp", "accept_stat", "treedepth", "n_leapfrog", "divergent", "energy"):
        assert getattr(fit, name).shape == (70, 2)
    assert (fit.step_size.shape, fit.inv_metric.shape) == ((2,), (3, 2))
    assert (fit.divergent.dtype, fit.treedepth.dtype.kind, fit.seed) == (bool, "i", 3)
    assert fit.warmup.draws.shape == (150, 2, 3)
    np.testing.assert_allclose(fit.lp[:, 1], [correlated().value(x) for x in fit.draws[:, 1]])
    assert (fit.energy >= -fit.lp).all()
    assert (2**fit.treedepth - 1 <= fit.n_leapfrog).all()
    assert np.sum(fit.n_leapfrog >= 2 ** (fit.treedepth + 1)) < 6  # a step is halved in 3 draws of 1,000


@unconverged
def test_without_a_warm_up_the_step_size_is_used_as_it_is():
    fit = cn.nuts(correlated(), n_warmup=0, n_samples=20, step_size=0.003, max_treedepth=4, seed=1)
    assert (fit.step_size == 0.003).all()
    assert (fit.inv_metric == 1).all()
    assert fit.n_leapfrog.max() == 15


@unconverged
def test_adapt_mass_false_tunes_the_step_size_alone():
    fit = cn.nuts(correlated(), n_warmup=200, n_samples=20, adapt_mass=False, seed=1)
    assert (fit.inv_metric == 1).all()
    assert (fit.step_size < 0.03).all()


@pytest.mark.parametrize("adaptation", ["auto", "stan"])
def test_a_higher_target_accept_is_met_with_shorter_steps(adaptation):
    low, high = (cn.nuts(correlated(), seed=1, target_accept=a, adaptation=adaptation) for a in (0.7, 0.98))
    assert high.step_size.max() < low.step_size.min()
    assert high.accept_stat.mean() == pytest.approx(0.98, abs=0.015)


@pytest.mark.parametrize(
    ("n_warmup", "lengths"),
    [
        (1000, [75, 25, 50, 100, 200, 500, 50]),
        (150, [75, 25, 50]),
        (100, [15, 75, 10]),
        (250, [75, 25, 100, 50]),
    ],
)
def test_stans_windows(n_warmup, lengths):
    assert [stage.length for stage in StanWarmup(n_warmup).stages] == lengths


def test_stans_metric_is_the_regularised_variance_of_the_last_window():
    fit = cn.nuts(correlated(), seed=1, adaptation="stan", save_warmup=True, n_samples=3000)
    variance = fit.warmup.draws[450:950].var(axis=0, ddof=1).T
    np.testing.assert_allclose(fit.inv_metric, (500 * variance + 0.005) / 505)


def test_nearby_seeds_share_no_chain():
    a, b = (cn.nuts(correlated(), seed=seed) for seed in (42, 44))
    assert len(set(np.r_[a.draws[-1, :, 0], b.draws[-1, :, 0]])) == 8


def test_a_random_seed_is_recorded():
    with warnings.catch_warnings(action="ignore", category=cn.SamplingWarning):
        first, second = cn.nuts(correlated()), cn.nuts(correlated())
        assert not same_draws(first, second)
        assert same_draws(first, cn.nuts(correlated(), seed=first.seed))


@unconverged
def test_each_chain_starts_at_its_own_row():
    starts = np.array([[-50.0], [0.0], [50.0]])
    fit = cn.nuts(lambda x: -0.5 * x[0] ** 2, starts, 0, 5, step_size=1e-6, max_treedepth=1, seed=1)
    np.testing.assert_allclose(fit.draws[-1], starts, atol=1e-3)


def test_an_error_in_the_density_stops_every_chain():
    def log_post(x):
        if x[0] > 3.5:
            raise RuntimeError("out of range")
        return -0.5 * x[0] ** 2

    with pytest.raises(RuntimeError, match="out of range"):
        cn.nuts(log_post, [0.0], n_samples=1000, thin=10**9, seed=1)


def test_a_start_that_is_not_finite_is_refused():
    with pytest.raises(ValueError, match=r"sigma = -1"):
        cn.nuts(lambda p: -np.log(p["sigma"]), {"sigma": -1.0})


def test_points_without_a_density_are_divergences_counted_by_cause():
    def log_post(x):
        return np.log(np.linalg.cholesky(np.array([[1.0, x[0]], [x[0], 1.0]]))[0, 0]) - 0.5 * x[0] ** 2

    with pytest.warns(cn.SamplingWarning, match="divergent"):
        fit = cn.nuts(log_post, [0.0], seed=1, n_samples=5000)
    [(cause, count)] = fit.rejections.items()
    assert "not positive definite" in cause
    assert count == fit.divergent.sum() > 0
    assert largest_z(fit.draws, 0, stats.truncnorm(-1, 1).std()) < Z_LIMIT


def test_a_chain_that_never_moves_has_no_ess():
    with pytest.warns(cn.SamplingWarning, match="never moved"):
        fit = cn.nuts(correlated(), n_warmup=0, n_samples=200, step_size=1e4, seed=1)
    assert np.isnan([fit.convergence.rhat, fit.convergence.ess_bulk, fit.convergence.ess_tail]).all()


def test_a_flat_posterior_is_called_improper():
    with pytest.raises(ValueError, match="improper"):
        cn.nuts(lambda x: 0.0 * x[0], [0.0], seed=1)


@pytest.mark.parametrize(
    "option",
    [
        {"n_warmup": -1},
        {"n_samples": 0},
        {"n_samples": 2.5},
        {"n_chains": 0},
        {"n_chains": "4"},
        {"seed": -1},
        {"max_treedepth": 0},
        {"max_treedepth": 64},
        {"target_accept": 1.0},
        {"target_accept": math.nan},
        {"step_size": 0},
        {"adapt_mass": "no"},
        {"adaptation": "dense"},
        {"n_threads": 0},
        {"thin": 0},
        {"keep": "nothing"},
        {"min_ess": -5},
        {"max_samples": 5000},
        {"progress": 1},
        {"checkpoint": 3},
        {"executor": "dask"},
    ],
    ids=str,
)
def test_a_wrong_option_is_named(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        cn.nuts(correlated(), **option)
