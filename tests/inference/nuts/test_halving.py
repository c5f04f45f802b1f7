"""Steps that are redone in halves. `test_tree.py` has their detailed balance."""

import numpy as np
import pytest
from posteriors import Z_LIMIT, largest_z, same_draws, unconverged
from scipy import stats
from transitions import after_transitions, never_looking_back

import cobnut as cn
from cobnut.inference.nuts import halving, tree
from cobnut.inference.nuts.integrator import Integrator, new_point
from cobnut.inference.nuts.metric import unit_metric


def funnel(x):
    return -(x[0] ** 2) / 18 - 0.5 * x[1] ** 2 * np.exp(-x[0]) - 0.5 * x[0]


@pytest.mark.parametrize("broken", [False, True])
def test_exact_draws_of_a_funnel_stay_exact(broken, monkeypatch):
    """False alarms: 2 in 10,000."""
    if broken:
        monkeypatch.setattr(tree, "next_leaf", never_looking_back)
    z = np.random.default_rng(0).normal(size=(2, 40_000))
    starts = np.column_stack([3 * z[0], z[1] * np.exp(1.5 * z[0])])
    v, x = after_transitions(cn.compile(funnel, np.zeros(2)), starts, tree.Pace(0.8, 4, 10)).T
    assert np.mean(v[starts[:, 0] < -4] != starts[starts[:, 0] < -4, 0]) > 0.9  # where whole steps diverge
    p_value = min(stats.kstest(normal, "norm").pvalue for normal in (v / 3, x * np.exp(-v / 2)))
    assert (p_value < 1e-4) == broken


@pytest.mark.parametrize(("step", "momentum", "halvings"), [(2.1, 0.9, 2), (1.4, 2.0, 0)])
def test_an_unstable_step_is_halved_even_where_its_energy_error_is_small(step, momentum, halvings):
    """On a standard normal, both whole steps have an error between 1 and 3."""
    entry = cn.compile(lambda x: -0.5 * x[0] ** 2, [0.0]).density().program.entry("gradient")
    workspace, points = entry.workspace(), np.array([new_point(np.zeros(1), 0.0, np.zeros(1))] * 3)
    integrator, momenta = (
        Integrator(unit_metric(1), entry.address, workspace.address),
        np.full((3, 1), momentum),
    )
    slots = halving.Slot(0, 0), halving.Slot(1, 1)
    assert (
        halving.next_leaf(integrator, points, momenta, *slots, momentum**2 / 2, step, 10).halvings == halvings
    )


def schools(p):
    y, sd = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    effects = p[8] + np.exp(p[9]) * p[:8]
    prior = -0.5 * p[:8] @ p[:8] - p[8] ** 2 / 50 + p[9] - np.log1p(np.exp(2 * p[9]) / 25)
    return prior - 0.5 * np.sum(((y - effects) / sd) ** 2)


@unconverged
def test_stray_divergences_end_but_not_in_stans_sampler():
    target = cn.compile(schools, np.zeros(10))
    ours, stans = (cn.nuts(target, n_samples=20_000, seed=1, adaptation=a) for a in ("auto", "stan"))
    assert ours.divergent.sum() == 0 < stans.divergent.sum()
    assert (ours.n_leapfrog >= 2 ** (ours.treedepth + 1)).any()
    assert (stans.n_leapfrog < 2 ** (stans.treedepth + 1)).all()


@unconverged
def test_every_gradient_is_counted():
    calls = []

    def value_and_grad(x):
        calls.append(1)
        spread = np.exp(-x[0])
        return funnel(x), np.array([-x[0] / 9 + 0.5 * x[1] ** 2 * spread - 0.5, -x[1] * spread])

    target, counts = cn.Target.from_callable(value_and_grad, np.zeros(2)), []
    for n_samples in (4, 4, 600):  # the first run also checks the target
        calls.clear()
        with np.errstate(all="ignore"):
            fit = cn.nuts(
                target,
                n_warmup=150,
                n_samples=n_samples,
                n_chains=1,
                max_treedepth=5,
                seed=1,
                find_modes=False,
            )
        counts.append(len(calls) - fit.n_leapfrog.sum())
    assert (fit.n_leapfrog >= 2 ** (fit.treedepth + 1)).any()
    assert counts[1] == counts[2]


@pytest.mark.filterwarnings("ignore")
def test_a_jump_that_no_step_is_short_enough_for_is_crossed_and_cheaply():
    fit = cn.nuts(lambda x: -0.5 * x[0] ** 2 + (5.0 if x[0] > 2 else 0.0), [0.0], n_samples=20_000, seed=1)
    share = 1 / (1 + stats.norm.cdf(2) / (np.exp(5) * stats.norm.sf(2)))
    assert largest_z((fit.draws > 2) * 1.0, share, np.sqrt(share * (1 - share))) < Z_LIMIT
    assert fit.n_leapfrog.mean() < 3 * np.mean(2.0**fit.treedepth)


@unconverged
def test_halving_is_the_same_in_any_number_of_threads_and_after_resuming(tmp_path):
    target = cn.compile(funnel, np.zeros(2))
    fit = cn.nuts(target, n_samples=400, seed=1, n_threads=2)
    cn.nuts(target, n_samples=50, seed=1, n_threads=1, checkpoint=tmp_path / "run")
    assert same_draws(fit, cn.nuts(target, n_samples=400, seed=1, n_threads=1, checkpoint=tmp_path / "run"))
    assert (fit.n_leapfrog[50:] >= 2 ** (fit.treedepth[50:] + 1)).any()
