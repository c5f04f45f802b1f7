"""What the compiler finds, and what the pilot makes of it."""

import numpy as np
import pytest
from hierarchy_cases import EFFECT, ERROR, target
from scipy import integrate
from scipy.stats import norm

import cobnut as cn
from cobnut.compiler.structure import expansion, logs, scales
from cobnut.compiler.structure.tape import VALUE, Recorder
from cobnut.target.hierarchy import decision

HYPERPARAMETERS = {
    "nested_loops": "theta[1] theta[2] theta[3]",
    "smoothing_spline": "noise rough",
    "gamma_rates": "shape mean",
    "beta_shares": "mean size",
    "correlated_slopes": "mean[0] mean[1] mean[2] sd[0] sd[1] sd[2] corr<1> corr<2> corr<3> sigma",
    "volatility": "mu phi sigma",
    "gaussian_process": "sd length",
    "large_process": "sd length",
    "needlessly_non_centred": "sd",
    "league": "sd[0] sd[1] size",
    "lasso": "scale sigma",
}


@pytest.mark.parametrize("name", HYPERPARAMETERS)
def test_the_hyperparameters_are_found_and_the_factor_moves(name):
    plan = target(name).hierarchy.map.plan
    assert [target(name).density().names[k] for k in plan.hyper] == HYPERPARAMETERS[name].split()
    assert not plan.is_fixed()


def by_scipy(x):
    return norm.logpdf(x[2:], x[1], np.exp(x[0])).sum() + norm.logpdf(EFFECT, x[2:], ERROR).sum()


def by_squares(x):
    return -np.sum((x[2:] - x[1]) ** 2) * np.exp(-2 * x[0]) / 2 - np.sum(((EFFECT - x[2:]) / ERROR) ** 2) / 2


def by_a_matrix(x):
    offsets, precision = x[2:] - x[1], np.eye(7) / np.exp(x[0]) ** 2
    return -offsets @ precision @ offsets / 2 + (EFFECT - x[2:] / 2) @ (x[2:] / ERROR**2)


def by_a_while_loop(x):
    total, k = 0.0, 0
    while k < 7 and total < 1:
        total -= pow((x[2 + k] - x[1]) / np.exp(x[0]), 2) / 2 + ((EFFECT[k] - x[2 + k]) / ERROR[k]) ** 2 / 2
        k += 1
    return total


def non_centred(x):
    return norm.logpdf(x[2:]).sum() + norm.logpdf(EFFECT, x[1] + np.exp(x[0]) * x[2:], ERROR).sum()


def lognormal(x):
    ratios = np.exp(x[2:]) / np.exp(x[1])
    return -np.sum((np.log(ratios) / np.exp(x[0])) ** 2) / 2 + norm.logpdf(EFFECT, x[2:], ERROR).sum()


@pytest.mark.parametrize("f", [by_scipy, by_squares, by_a_matrix, by_a_while_loop, non_centred, lognormal])
def test_a_normal_hierarchy_is_expanded_exactly_in_any_style(monkeypatch, f):
    for module, name in [(expansion, "_expand"), (scales, "mark_scales"), (logs, "_split_logs")]:
        monkeypatch.setattr(module, name, getattr(module, name).python)  # which checks its indices
    compiled, x = cn.compile(f, np.zeros(9)), np.random.default_rng(0).normal(size=9)
    recorder = Recorder(compiled.density().compiled.stages.rewritten)
    tape = logs.with_logs_split(recorder.record(x), recorder.sites)
    is_scale = scales.find_scales(tape, len(recorder.sites))
    assert is_scale[0]
    assert not is_scale[2:].any()
    planner = decision.Pilot(compiled.density().program, recorder, x).planner
    quadratic = expansion.expand(tape, is_scale, 10_000)
    assert np.isfinite(quadratic.tape.numbers[quadratic.atoms, VALUE]).all()
    hierarchy = planner.plan(quadratic, decision.Bounds(np.zeros(9, int)))
    for z in np.random.default_rng(1).normal(size=(3, 9)):  # then z is standard normal, at any scale
        gradient = hierarchy.around(compiled.density().program).value_and_grad(z)[1]
        np.testing.assert_allclose(gradient[~is_scale], -z[~is_scale], atol=1e-8)


X = np.random.default_rng(0).normal(size=(200, 8))


def regression(x):
    return norm.logpdf(X[:, 0], X[:, 1:] @ x[1:], np.exp(x[0])).sum() - x @ x / 50


def with_a_solver(x):
    return by_scipy(x) + integrate.quad(lambda t: np.exp(-t * t), 0, x[1])[0] - x[:2] @ x[:2]


@pytest.mark.parametrize(
    ("f", "dim", "reason"), [(regression, 8, "sets the scale"), (with_a_solver, 9, "has a solver")]
)
def test_most_posteriors_are_ruled_out_with_no_pilot(monkeypatch, f, dim, reason):
    monkeypatch.setattr(decision, "decide", None)
    assert reason in cn.compile(f, np.zeros(dim)).explain().partition("Hierarchy map:\n  none, because")[2]


def test_a_map_that_costs_more_than_it_gains_is_not_used():
    assert target("non_centred_walk").hierarchy.map is None
    assert "a moving factor (5,151 entries)" in target("non_centred_walk").explain()


def test_crossed_groups_keep_their_links_out_of_the_factor():
    assert len(target("crossed_ratings").hierarchy.map.plan.pattern.rows) == 1001


def test_a_large_posterior_with_no_hyperparameters_gets_a_fixed_factor():
    def f(x):
        return -np.sum(np.diff(x, 2) ** 2) * 1e4 - np.sum(x**2)

    assert (
        cn.compile(f, np.zeros(600)).explain().partition("Hierarchy map:")[2].split("\n")[1]
        == "  a fixed factor"
    )


def test_the_pilot_runs_once_for_a_target_and_repeats_exactly():
    one, other = (cn.compile(lambda x: by_scipy(x) + x[0] - x[:2] @ x[:2] / 8, np.zeros(9)) for _ in range(2))
    assert one.hierarchy is one.hierarchy
    np.testing.assert_array_equal(one.hierarchy.map.reference, other.hierarchy.map.reference)


def test_a_regression_too_wide_for_a_factor_gets_its_diagonal():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 200)), rng.normal(size=40)

    def ridge(p):
        return (
            norm.logpdf(p[1:], 0, np.exp(p[0])).sum() + p[0] - np.exp(p[0]) + norm.logpdf(y, x @ p[1:]).sum()
        )

    assert len(cn.compile(ridge, np.zeros(201)).hierarchy.map.plan.pattern.rows) == 200


def test_the_zeros_of_a_precision_matrix_stay_out_of_the_factor():
    neighbours, y = np.eye(30, k=1) + np.eye(30, k=-1), np.sin(np.arange(30))

    def chain(p):
        precision = p["tau"] * (2 * np.eye(30) - p["rho"] * neighbours)
        prior = np.log1p(-p["rho"] * np.linalg.eigvalsh(neighbours) / 2).sum() - p["u"] @ precision @ p["u"]
        return prior / 2 + 14.5 * np.log(p["tau"]) - p["tau"] / 100 - np.sum((y - p["u"]) ** 2)

    start = {"u": np.zeros(30), "tau": cn.positive(1.0), "rho": cn.bounded(0.5, 0, 1)}
    assert len(cn.compile(chain, start).hierarchy.map.plan.pattern.rows) < 3 * 30


@pytest.mark.parametrize("room", [2, 30, 100, 300])
@pytest.mark.parametrize("name", ["correlated_slopes", "lasso"])
def test_an_expansion_that_outgrows_its_room_stays_inside_it_and_starts_again(monkeypatch, name, room):
    density = target(name).density()
    recorder = Recorder(density.compiled.stages.rewritten)
    tape = recorder.record(density.jittered(density.example))
    is_scale = scales.find_scales(tape, len(recorder.sites))
    roomy = expansion.expand(recorder.record(density.jittered(density.example)), is_scale, 10**6)
    attempts, native = [], expansion._expand

    def checked_at_first(*arguments):
        attempts.append((native if attempts else native.python)(*arguments))
        return attempts[-1]

    monkeypatch.setattr(expansion, "_expand", checked_at_first)
    monkeypatch.setattr(expansion, "_first_room", lambda _: 1 + room)
    cramped = tape._replace(links=tape.links[: tape.size], numbers=tape.numbers[: tape.size])
    found = expansion.expand(cramped, is_scale, 10**6)
    assert len(attempts) > 1

    def summed(quadratic):
        weights = quadratic.coefficients * quadratic.tape.numbers[quadratic.atoms, VALUE]
        return np.bincount(quadratic.rows * (tape.dim + 1) + quadratic.columns + 1, weights)

    np.testing.assert_allclose(summed(found), summed(roomy), atol=1e-9)


def test_a_scale_whose_tail_a_sliding_factor_cannot_follow_gets_none():
    rng, room = np.random.default_rng(0), np.arange(400) // 4
    data = {"room": room, "school": room // 2, "row": np.arange(400)}
    data["y"] = rng.poisson(np.exp(1 + rng.normal(0, 0.8, 100)[room] + rng.normal(0, 0.5, 400)))
    model = cn.Model.from_formula("y ~ (1 | school) + (1 | room) + (1 | row)", data, "poisson")
    assert "a moving factor (" in model.target.hierarchy.reason
    assert "sliding" not in model.target.hierarchy.reason


def test_scales_that_much_data_bear_on_get_a_sliding_factor():
    rng = np.random.default_rng(0)
    y = rng.normal(np.cumsum(np.cumsum(rng.normal(0, 0.2, 3000))))

    def walk(p):
        lp = norm.logpdf(np.diff(p["level"], 2), 0, p["sd"][0]).sum() - p["sd"].sum()
        return lp + norm.logpdf(y, p["level"], p["sd"][1]).sum()

    chosen = cn.compile(walk, {"level": np.zeros(3000), "sd": cn.positive(np.ones(2))}).hierarchy
    assert chosen.reason.startswith("a sliding factor")
