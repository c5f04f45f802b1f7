"""The transition as plain Python, with every random choice enumerated, so that no test is statistical."""

import itertools
from collections import defaultdict

import numpy as np
import pytest

from cobnut.inference.nuts import halving
from cobnut.inference.nuts import tree as tree_module
from cobnut.inference.nuts.integrator import Integrator, log_density_of, new_point
from cobnut.inference.nuts.metric import unit_metric
from cobnut.inference.nuts.tree import Pace, Trajectory
from cobnut.inference.runner.stream import seed_words
from cobnut.target.foreign import ForeignProgram


def wavy(x):
    bend = x[1] - 0.5 * np.sin(x[0])
    gradient = -np.array([x[0] - bend * np.cos(x[0]), 2 * bend, 2 * x[2]])
    return -0.5 * x[0] ** 2 - bend**2 - x[2] ** 2, gradient


def make_metric(rank):
    metric = unit_metric(3, 3)
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    metric.assign(np.array([1.2, 0.7, 0.9]), directions[:rank], np.array([1.6, 0.5, 1.3])[:rank])
    return metric


class Orbit:
    """The points that steps reach from one position and momentum, by signed step count."""

    def __init__(self, rank, step, seed, reach, most_halvings=0, overrun=0):
        self.entry = ForeignProgram(3, value_and_grad=wavy).entry("gradient")
        self.workspace = self.entry.workspace()
        self.integrator = Integrator(make_metric(rank), self.entry.address, self.workspace.address)
        self.step, self.most_halvings, self.overrun, self.leaves = step, most_halvings, overrun, {}
        position, momentum = np.random.default_rng(seed).normal(size=(2, 3))
        origin = new_point(position, *wavy(position))
        self.integrator.refresh_force(origin)
        self.points, self.momenta = {0: origin}, {0: momentum}
        for sign, k in itertools.product((1, -1), range(1, reach + 1)):
            last = sign * (k - 1)
            points, momenta = np.array([self.points[last]] * 3), np.array([self.momenta[last]] * 3)
            slots, energy = (halving.Slot(0, 0), halving.Slot(1, 1)), -np.log(self.weight(last))
            self.leaves[sign * k] = halving.next_leaf(
                self.integrator, points, momenta, *slots, energy, sign * step, most_halvings
            )
            self.points[sign * k], self.momenta[sign * k] = points[1], momenta[1]

    def weight(self, k):
        return np.exp(log_density_of(self.points[k]) - 0.5 * self.momenta[k] @ self.momenta[k])

    def explore(self, k, depth, directions):
        tree, point = Trajectory(self.integrator, depth), self.points[k].copy()
        tree.momenta[0] = self.momenta[k]
        pace = Pace(self.step, depth, self.most_halvings, self.overrun)
        facts = tree.explore(point, pace, directions, seed_words(np.random.SeedSequence(0)))
        gaps = {j: np.abs(other - point)[:, :4].max() for j, other in self.points.items()}
        return next((j for j, gap in gaps.items() if gap < 1e-9), None), facts


class ScriptedUniform:
    """Stands in for u in `u * total < part`: it answers from a script, and multiplies up the chances."""

    def __init__(self, script):
        self.script, self.asked, self.chance, self.others = list(script), 0, 1.0, []

    def __mul__(self, total):
        self.total = total
        return self

    def __lt__(self, part):
        chance = part / self.total
        if chance >= 1:
            return True
        if self.asked == len(self.script):
            self.others.append([*self.script, False])
            self.script.append(True)
        answer = self.script[self.asked]
        self.asked += 1
        self.chance *= chance if answer else 1 - chance
        return answer


def transition_probabilities(orbit, start, depth, monkeypatch):
    probabilities = defaultdict(float)
    for directions in range(2**depth):
        scripts = [[]]
        while scripts:
            choices = ScriptedUniform(scripts.pop())
            monkeypatch.setattr(tree_module, "uniform", lambda words, choices=choices: choices)
            probabilities[orbit.explore(start, depth, directions)[0]] += choices.chance / 2**depth
            scripts += choices.others
    return probabilities


def imbalance(orbit, monkeypatch, depth=3):
    """The largest gap between the flow from the origin to a point and the flow back."""
    outward = transition_probabilities(orbit, 0, depth, monkeypatch)
    assert sum(outward.values()) == pytest.approx(1)
    assert len(outward) > 4 or orbit.most_halvings
    back = {k: transition_probabilities(orbit, k, depth, monkeypatch)[0] for k in outward}
    return max(abs(outward[k] - back[k] * orbit.weight(k) / orbit.weight(0)) for k in outward)


@pytest.mark.parametrize(("rank", "step", "seed"), [(0, 0.45, 1), (1, 0.55, 2), (3, 0.65, 3)])
def test_detailed_balance_over_every_sequence_of_choices(rank, step, seed, monkeypatch):
    assert imbalance(Orbit(rank, step, seed, reach=14), monkeypatch) < 1e-10


def test_a_lopsided_u_turn_test_breaks_detailed_balance(monkeypatch):
    merge = Trajectory._merge

    def at_the_newest_end_only(self, level, first, last, total):
        merge(self, level, first, last, total)
        return self.momenta[tree_module._row(tree_module._SUM, level)] @ self.momenta[last] <= 0

    monkeypatch.setattr(Trajectory, "_merge", at_the_newest_end_only)
    assert imbalance(Orbit(1, 0.55, 2, reach=14), monkeypatch) > 1e-3


@pytest.mark.slow
def test_detailed_balance_past_a_u_turn(monkeypatch):
    plain, longer = (Orbit(1, 0.8, 2, reach=30, overrun=overrun) for overrun in (0, 1))
    for directions in range(16):
        assert longer.explore(0, 4, directions)[1].n_leapfrog >= plain.explore(0, 4, directions)[1].n_leapfrog
    assert any(longer.explore(0, 4, k)[1].depth > plain.explore(0, 4, k)[1].depth for k in range(16))
    assert imbalance(longer, monkeypatch, depth=4) < 1e-10


def halved_orbits(monkeypatch):
    monkeypatch.setattr(halving, "TOLERANCE", 0.025)
    return [Orbit(seed % 3, 0.7, seed, reach=7, most_halvings=2 + seed // 3 % 2 * 2) for seed in range(48)]


def test_detailed_balance_where_steps_are_halved_for_their_stiffness(monkeypatch):
    for name, value in {"TOLERANCE": 100.0, "_STIFFEST": 0.8, "_SLIGHT": 0.05}.items():
        monkeypatch.setattr(halving, name, value)
    orbits = [Orbit(seed % 3, 0.7, seed, reach=7, most_halvings=2) for seed in range(48)]
    kinds = {(orbit.leaves[k].halvings, orbit.leaves[k].reversible) for orbit in orbits for k in (1, -1)}
    assert kinds == {(0, True), (2, True), (2, False)}
    assert max(imbalance(orbit, monkeypatch, depth=2) for orbit in orbits) < 1e-10


def test_detailed_balance_with_halved_steps(monkeypatch):
    orbits = halved_orbits(monkeypatch)
    kinds = {
        (min(leaf.halvings, 1) + (leaf.halvings > orbit.most_halvings), leaf.reversible)
        for orbit in orbits
        for k, leaf in orbit.leaves.items()
        if abs(k) == 1
    }
    # Whole, halved, and whole because no halving was enough; the last two both kept and refused.
    assert kinds == {(0, True), (1, True), (1, False), (2, True), (2, False)}
    assert max(imbalance(orbit, monkeypatch, depth=2) for orbit in orbits) < 1e-10


def test_halving_without_the_way_back_breaks_detailed_balance(monkeypatch):
    monkeypatch.setattr(tree_module, "next_leaf", lambda *a: halving.next_leaf(*a)._replace(reversible=True))
    assert any(imbalance(orbit, monkeypatch, depth=2) > 1e-3 for orbit in halved_orbits(monkeypatch))


def has_turned(momenta):
    """Stan's three tests on a span whose halves are sound."""
    half = len(momenta) // 2
    spans = momenta, momenta[: half + 1], momenta[half - 1 :]
    return any(min(sum(span) @ span[0], sum(span) @ span[-1]) <= 0 for span in spans)


def build_recursively(momenta):
    """The leapfrog steps that Stan's recursion takes on this new half, and whether it is sound."""
    if len(momenta) == 1:
        return 1, True
    half = len(momenta) // 2
    steps, sound = build_recursively(momenta[:half])
    if not sound:
        return steps, False
    more, sound = build_recursively(momenta[half:])
    return steps + more, sound and not has_turned(momenta)


@pytest.mark.parametrize("seed", range(6))
def test_trajectories_end_where_the_recursive_algorithm_ends_them(seed):
    orbit = Orbit(seed % 3, 0.1 + 0.06 * seed, seed, reach=31)
    for directions in range(32):
        ends, depth, n_leapfrog = [0, 0], 0, 0
        while depth < 5:
            side = directions >> depth & 1
            new = [ends[side] + (2 * side - 1) * k for k in range(1, 2**depth + 1)]
            steps, sound = build_recursively([orbit.momenta[k] for k in new])
            n_leapfrog += steps
            if not sound:
                break
            ends[side], depth = new[-1], depth + 1
            if has_turned([orbit.momenta[k] for k in range(ends[0], ends[1] + 1)]):
                break
        chosen, facts = orbit.explore(0, 5, directions)
        assert (facts.depth, facts.n_leapfrog) == (depth, n_leapfrog)
        assert ends[0] <= chosen <= ends[1]
        assert facts.energy == pytest.approx(-np.log(orbit.weight(chosen)))


@pytest.mark.parametrize("rank", [0, 1, 2, 3])
def test_every_form_of_the_metric_is_the_matrix_it_stands_for(rank):
    metric, directions = (
        make_metric(rank),
        np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0][:rank],
    )
    expected = np.eye(3) + directions.T @ np.diag(np.array([0.6, -0.5, 0.3])[:rank]) @ directions
    factor = np.empty((3, 4))
    for unit, out in zip(np.eye(3), factor, strict=True):
        metric.apply(unit, out)
    np.testing.assert_allclose(factor[:, :3] @ factor[:, :3], expected, atol=1e-12)
    np.testing.assert_allclose(metric.inverse_mass_diagonal(), metric.scale**2 * expected.diagonal())
