"""Hard posteriors that have no non-centred twin. Of 7,300 comparisons, one fails by chance in 1,000 runs."""

import json

import numpy as np
import pytest
from scipy import linalg, stats
from shared_files import SHARED, needs_shared, suite_programs

import cobnut as cn
from cobnut.results.diagnostics.convergence import convergence

pytestmark = [needs_shared, pytest.mark.slow, pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")]
LIMIT = 5.3


@pytest.mark.parametrize("name", ["bym2", "horseshoe"])
def test_means_agree_with_a_long_run_of_plain_nuts(name):
    """That has no map, no halved steps and no overrun. Logs tame the heavy tails of scales."""
    target = cn.compile(*suite_programs("hard").posterior(name))
    runs = cn.nuts(target, seed=1), cn.nuts(target, n_samples=2500, seed=2, adaptation="stan")
    one, other = (convergence(target.density().from_user(run.draws)) for run in runs)
    gaps = abs(one.mean - other.mean) / np.hypot(one.mcse_mean, other.mcse_mean)
    assert gaps.max() < LIMIT


def test_seasons_agrees_with_importance_sampling():
    """Given its three sds the rest is normal, so it is integrated out, drawn, and kept if in its box."""
    data = json.loads((SHARED / "suite" / "data" / "seasons.json").read_text())
    n, y, rng = data["n"], np.array(data["y"]), np.random.default_rng(0)
    fit = cn.nuts(*suite_programs("hard").posterior("seasons"), seed=1)
    levels, seasons = np.eye(2 * n + 2)[:n], np.eye(2 * n + 2)[n : 2 * n]
    design = np.column_stack([np.eye(n), np.eye(n), data["x"], data["w"]])
    residuals = [sum(seasons[k : n - 11 + k] for k in range(12)), np.diff(levels, axis=0), design]
    squares, counts = np.array([r.T @ r for r in residuals]), np.array([len(r) for r in residuals])

    gaps = fit["sigma"].reshape(-1, 3)
    proposal = stats.multivariate_t(gaps.mean(axis=0), 1.5 * np.cov(gaps.T), df=5, seed=rng)
    log_weights, sums, shares = [], [], []
    for gap in (tried := proposal.rvs(6000))[(tried > 0).all(axis=1)]:
        sd = np.cumsum(gap)
        factor = linalg.cholesky(np.tensordot(sd**-2.0, squares, 1))
        mean = linalg.cho_solve((factor, False), design.T @ y / sd[2] ** 2)
        misfit = [np.sum((r @ mean - target) ** 2) for r, target in zip(residuals, (0, 0, y), strict=True)]
        level = stats.t.logpdf(sd, 4).sum() - counts @ np.log(sd) - sd**-2.0 @ misfit / 2
        log_weights.append(level - np.log(np.diag(factor)).sum() - proposal.logpdf(gap))
        effects = mean + linalg.solve_triangular(factor, rng.standard_normal((len(mean), 16))).T
        is_inside = (abs(effects[:, :n] - y.mean()) < 3 * y.std(ddof=1)).all(axis=1)
        sums.append(np.append(effects[is_inside].sum(axis=0), is_inside.sum() * gap))
        shares.append(is_inside.sum())

    weights, sums, shares = np.exp(log_weights - np.max(log_weights)), np.array(sums), np.array(shares)
    means = weights @ sums / (weights @ shares)
    errors = np.sqrt(weights**2 @ (sums - np.outer(shares, means)) ** 2) / (weights @ shares)
    found = abs(fit.convergence.mean - means) / np.hypot(errors, fit.convergence.mcse_mean)
    assert (errors < 0.05 * fit.convergence.sd).all()
    assert found.max() < LIMIT
