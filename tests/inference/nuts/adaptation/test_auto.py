"""The default warm-up on awkward posteriors. Comparisons of moments give false alarms 1 time in 10,000."""

import numpy as np
import pytest
from posteriors import Z_LIMIT, gaussian, largest_z, same_draws, unconverged
from scipy import special

import cobnut as cn
from cobnut.inference.nuts.adaptation import auto


def ess_per_gradient(fit):
    return fit.convergence.ess_bulk.min() / (fit.n_leapfrog.sum() + fit.warmup.n_leapfrog.sum())


def rotated(variances):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(len(variances),) * 2))[0]
    return (rotation * variances) @ rotation.T


@pytest.mark.parametrize(
    ("covariance", "mean", "ranks"),
    [
        (np.diag(10.0 ** np.linspace(-16, 16, 12)), 3 * 10.0 ** np.linspace(-8, 8, 12), (0, 0)),
        (np.eye(3), 1e6, (0, 0)),
        (np.linalg.inv(np.eye(150) + 3.0), 1.0, (1, 150 // 4)),
        (rotated(10.0 ** np.linspace(-3, 3, 20)), 5.0, (20, 20)),
    ],
    ids=["wild scales", "far away", "one stiff direction", "ill conditioned"],
)
def test_a_normal_takes_few_steps_with_the_metric_that_suits_it(covariance, mean, ranks):
    fit = cn.nuts(gaussian(covariance, mean), seed=1)
    assert ranks[0] <= fit.metric_rank.min() <= fit.metric_rank.max() <= ranks[1]
    assert fit.n_leapfrog.mean() < 16
    assert largest_z(fit.draws, mean, np.sqrt(covariance.diagonal())) < Z_LIMIT


def log_gamma(x):
    return np.sum(0.7 * x - np.exp(x))


def banana(x):
    return -0.5 * (x[0] - 1) ** 2 - 2 * (x[1] - 0.5 * x[0] ** 2) ** 2


@unconverged
@pytest.mark.parametrize(
    ("density", "mean", "sd"),
    [
        (log_gamma, np.full(40, special.digamma(0.7)), np.sqrt(special.polygamma(1, 0.7))),
        (banana, np.ones(2), np.sqrt([1, 1.75])),
    ],
    ids=["skewed", "curved"],
)
def test_far_from_normal_it_is_right_and_not_much_worse_than_a_diagonal_metric(density, mean, sd):
    target = cn.compile(density, np.zeros(len(mean)))
    ours, stans = (
        cn.nuts(target, None, None, 4000, seed=2, adaptation=a, save_warmup=True) for a in ("auto", "stan")
    )
    assert largest_z(ours.draws, mean, sd) < Z_LIMIT
    assert ess_per_gradient(ours) > 0.5 * ess_per_gradient(stans)
    assert min(ours.options["n_warmup_used"]) > 300


@pytest.mark.parametrize("dim", [1, 30, 3000])
@pytest.mark.parametrize("cost", [10, 1e7])
def test_a_given_length_is_filled_exactly(dim, cost):
    for n_warmup in [*range(20, 400, 7), 1000, 5000]:
        assert auto.AutoWarmup(n_warmup, dim, cost, 0.8).length == n_warmup


def with_a_ledge(x):
    """A standard normal, and far down its tail a minor mode with a barrier of about 9."""
    return np.logaddexp(-0.5 * x[0] ** 2, -0.5 * (x[0] + 13) ** 2 - 30)


@unconverged
def test_chains_that_start_in_a_shallow_minor_mode_leave_it(monkeypatch, tmp_path):
    target = cn.compile(with_a_ledge, [[0.0], *[[-13.0]] * 7])
    fit = cn.nuts(target, seed=1, save_warmup=True)
    assert fit.draws.min() > -6
    lengths = fit.options["n_warmup_used"]
    assert np.isfinite(fit.warmup.draws[:, :, 0]).sum(axis=0).tolist() == lengths
    assert same_draws(fit, cn.nuts(target, seed=1, n_threads=1, checkpoint=tmp_path / "run"))

    # It takes the comparison between chains: without it some are left behind.
    monkeypatch.setattr(auto, "_LAG", np.inf)
    assert cn.nuts(target, seed=1).draws.min() < -10


def test_a_mode_that_cannot_be_left_is_reported_not_hidden():
    def density(x):
        return np.logaddexp(-0.5 * x[0] ** 2, -0.5 * (x[0] - 100) ** 2 - 30)

    with pytest.warns(cn.SamplingWarning, match="separate modes"):
        fit = cn.nuts(density, [[0.0], [100.0]], seed=1)
    assert fit.options["n_warmup_used"][1] > 2000
