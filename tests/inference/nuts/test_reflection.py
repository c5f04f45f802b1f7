"""Bouncing off walls. Each comparison of moments gives a false alarm about once in 100,000."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pytest
from posteriors import Z_LIMIT, largest_z, same_draws, unconverged
from scipy import stats
from transitions import after_transitions, fresh_advance

import cobnut as cn
from cobnut.inference.nuts import chain, reflection
from cobnut.inference.nuts.metric import unit_metric
from cobnut.inference.nuts.tree import Pace


def is_allowed(x):
    """Outside a ball, and between two planes that cut it."""
    return (np.sum((x - 0.2) ** 2, axis=-1) > 0.8) & (abs(x[..., 0] - 2 * x[..., 1]) < 1.2)


@cache
def holed():
    return cn.compile(lambda x: -0.5 * x @ x if is_allowed(x) else -np.inf, [0, 0, 2.0])


def exact_draws(n, seed):
    draws = np.random.default_rng(seed).normal(size=(4 * n, 3))
    return draws[is_allowed(draws)][:n]


def make_metric(rank):
    metric, directions = unit_metric(3, 3), np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    metric.assign(np.array([1.5, 0.4, 0.9]), directions[:rank], np.array([2.0, 0.4, 1.3])[:rank])
    return metric


def flight(mirror, state, step):
    """As plain Python. None if it ends beyond a wall."""
    position, momentum, velocity = state[:3].copy(), state[3:].copy(), np.empty(4)
    mirror.metric.apply(momentum, velocity)
    position += step * mirror.metric.scale * velocity[:3]
    if not is_allowed(position):
        mirror.redirect(position, momentum, step)
    return np.concatenate([position, momentum]) if is_allowed(position) else None


def worst_flaws(rank):
    """Over many flights that bounce: the miss of the way back, and the change of volume."""
    margin = reflection.margin_of(holed().density().program)
    mirror, flaws = margin.walls.mirror(make_metric(rank)), []
    for state in np.hstack([exact_draws(150, 0), np.random.default_rng(1).normal(size=(150, 3))]):
        end = flight(mirror, state, 1.0)
        if end is not None and not np.array_equal(end[3:], state[3:]):
            back = flight(mirror, end, -1.0)
            changes = [
                flight(mirror, state + h, 1.0) - flight(mirror, state - h, 1.0) for h in 1e-6 * np.eye(6)
            ]
            volume = abs(np.linalg.det(np.divide(changes, 2e-6)))
            assert end[3:] @ end[3:] == pytest.approx(state[3:] @ state[3:])
            flaws.append([np.inf if back is None else abs(back - state).max(), abs(volume - 1)])
    assert len(flaws) > 10
    return np.max(flaws, axis=0)


@pytest.mark.parametrize("rank", [0, 1, 3])
def test_a_flight_is_reversible_and_keeps_volume(rank):
    miss, swelling = worst_flaws(rank)
    assert miss < 1e-5 and swelling < 1e-3


def test_a_flight_that_is_not_flown_back_is_not_reversible(monkeypatch):
    def unchecked(self, position, momentum, step):
        self._aim(momentum, step)
        state = np.array([position - self.velocity[:3], momentum])
        if self._fly(state, step) > 0:
            position[:], momentum[:] = state

    monkeypatch.setattr(reflection.Mirror, "redirect", unchecked)
    assert worst_flaws(1)[0] > 0.1


def forgetting_the_metric(self, momentum):
    """It keeps the kinetic energy and is its own inverse, but its plane is not the wall's."""
    normal = self.margin[1:]
    momentum -= 2 * (normal @ momentum) / max(normal @ normal, 1e-300) * normal


@pytest.mark.parametrize(("rank", "broken"), [(0, False), (1, False), (3, False), (3, True)])
def test_exact_draws_stay_exact(rank, broken, monkeypatch):
    """False alarms: 1 in 2,000 over the three sound cases."""
    if broken:
        monkeypatch.setattr(reflection.Mirror, "_reflect", forgetting_the_metric)
    moved = after_transitions(holed(), exact_draws(20_000, 0), Pace(0.5, 4, 3), make_metric(rank), True)
    features = [
        [*x.T, abs(x[:, 0] - 2 * x[:, 1]), np.sum((x - 0.2) ** 2, axis=1)]
        for x in (moved, exact_draws(100_000, 1))
    ]
    assert (min(stats.ks_2samp(a, b).pvalue for a, b in zip(*features, strict=True)) < 3e-5) == broken


def pressed(x, no_density=-np.inf):
    if x[0] > x[1]:
        return no_density
    return -0.5 * x[2:] @ x[2:] - 0.5 * ((x[0] - 30) ** 2 + (x[1] + 30) ** 2)


@pytest.mark.parametrize("no_density", [-np.inf, -1e300])
def test_a_posterior_pressed_against_a_wall_is_as_quick_as_any(no_density):
    fit = cn.nuts(pressed, np.linspace(0, 1, 62), args=(no_density,), seed=1)
    gap = stats.truncnorm(60 / np.sqrt(2), np.inf, -60, np.sqrt(2))
    assert largest_z(fit.draws[:, :, 1:2] - fit.draws[:, :, :1], gap.mean(), gap.std()) < Z_LIMIT
    assert largest_z(fit.draws[:, :, 1:2] + fit.draws[:, :, :1], 0, np.sqrt(2)) < Z_LIMIT
    assert fit.convergence.ess_bulk.min() > 1000 and fit.n_leapfrog.mean() < 32


@unconverged
def test_stans_sampler_does_not_bounce():
    fit = cn.nuts(pressed, np.linspace(0, 1, 4), seed=1, adaptation="stan")
    assert sum(fit.rejections.values()) > 1000


def test_many_walls_at_once():
    fit = cn.nuts(
        lambda x: -np.inf if np.any(np.diff(x) < 0) else -0.5 * x @ x, np.linspace(-1, 1, 12), seed=1
    )
    exact = np.sort(np.random.default_rng(0).normal(size=(200_000, 12)))
    assert largest_z(fit.draws, exact.mean(axis=0), exact.std(axis=0), len(exact)) < Z_LIMIT


@unconverged
def test_the_mirror_stays_in_bounds_as_plain_python(monkeypatch):
    monkeypatch.setattr(chain.advance, "bind", lambda *leading: partial(chain.advance.python, *leading))
    fit = cn.nuts(pressed, np.linspace(0, 1, 5), 150, 40, 1, max_treedepth=4, seed=1)
    assert sum(fit.rejections.values()) < 4


@unconverged
def test_the_draws_do_not_depend_on_threads_workers_or_pauses(tmp_path):
    target = cn.compile(pressed, np.linspace(0, 1, 5))
    whole = cn.nuts(target, n_samples=80, seed=1, n_threads=1)
    cn.nuts(target, n_samples=30, seed=1, checkpoint=tmp_path)
    with ThreadPoolExecutor(2) as executor:
        others = [cn.nuts(target, n_samples=80, seed=1, executor=executor)]
    others += [cn.nuts(target, n_samples=80, seed=1, n_threads=3, checkpoint=tmp_path)]
    others += [cn.nuts(target, n_samples=50, seed=1).extend(30)]
    assert all(same_draws(whole, other) for other in others) and sum(whole.rejections.values()) < 8


@unconverged
def test_walls_are_met_through_a_hierarchy_map():
    y = np.append([3.0, -3.0], np.random.default_rng(0).normal(0, 1.1, 28))

    def log_post(p):
        if p["a"][0] > p["a"][1]:
            return -np.inf
        return stats.norm.logpdf(p["a"], 0, p["tau"]).sum() - 0.5 * np.sum((y - p["a"]) ** 2) - p["tau"]

    target = cn.compile(log_post, {"a": np.linspace(-1, 1, 30), "tau": cn.positive(1.0)})
    fit, tau = cn.nuts(target, n_samples=3000, seed=1), np.linspace(1e-4, 4, 4000)
    shrunk = tau**2 / (1 + tau**2)
    weights = stats.norm.pdf(y[:, None], 0, np.hypot(1, tau)).prod(axis=0) * np.exp(-tau)
    weights *= stats.norm.cdf((y[1] - y[0]) * shrunk / np.sqrt(2 * shrunk))
    sd = np.sqrt(np.cov(tau, aweights=weights, ddof=0))
    assert largest_z(fit.draws[:, :, -1:], np.average(tau, weights=weights), sd) < Z_LIMIT
    assert target.within_walls.hierarchy.map and sum(fit.rejections.values()) < 300


def in_order(x, y):
    if not 0 < x[1] - x[0] < 1:
        return -np.inf
    return -0.5 * x @ x - 0.5 * np.sum(((y - x) / [0.5, 2.0]) ** 2)


@pytest.mark.slow
@unconverged
@pytest.mark.parametrize("broken", [False, True])
def test_calibration_under_a_prior_that_keeps_two_means_in_order_and_close(broken, monkeypatch):
    """False alarms: 2 in 10,000. The broken mirror stops a flight at the wall, and turns it round there."""

    def sticky(self, position, momentum, step):
        self._aim(momentum, step)
        for i in range(self.dim):
            self.origin[i] = position[i] - self.velocity[i]
        time = self._contact(self.origin, 1.0)
        if time > 0:
            for i in range(self.dim):
                position[i] = self.origin[i] + 0.99 * time * self.velocity[i]
            self._reflect(momentum)
        return time > 0

    if broken:
        monkeypatch.setattr(reflection.Mirror, "redirect", sticky)
        monkeypatch.setattr(chain, "advance", fresh_advance())
    rng, ranks = np.random.default_rng(0), []
    truths = rng.normal(size=(6000, 2))
    for seed, truth in enumerate(truths[abs(np.diff(truths)[:, 0] - 0.5) < 0.5][:400]):
        y = rng.normal(truth, [0.5, 2.0])
        draws = cn.nuts(in_order, [0, 0.5], data=y, n_samples=99, thin=5, n_chains=1, seed=seed).flat
        ranks.append([np.sum(draws[:, 0] < truth[0]), np.sum(np.diff(draws) < np.diff(truth))])
    counts = [np.bincount(column // 10, minlength=10) for column in np.transpose(ranks)]
    assert (stats.chisquare(counts, axis=1).pvalue.min() < 1e-4) == broken
