"""Parameters that go round: declared, implied by a prior, or proved from the function."""

import numpy as np
import pytest
from scipy import special, stats

import cobnut as cn

T = np.linspace(0, 20, 60)
HARMONICS = np.arange(1, 20)
TAU = 2 * np.pi


def kepler(mean_anomaly, e):
    anomaly = mean_anomaly + e * np.sin(mean_anomaly)
    for _ in range(30):
        step = (anomaly - e * np.sin(anomaly) - mean_anomaly) / (1 - e * np.cos(anomaly))
        anomaly -= step
        if np.max(np.abs(step)) < 1e-10:
            break
    return anomaly


def orbit_by_tangent(p):
    true = 2 * np.arctan(np.sqrt(1.3 / 0.7) * np.tan(kepler(p[1] * T + p[0], 0.3) / 2))
    return np.sum(np.cos(true + p[1]))


def orbit_by_halves(p):
    half = kepler(p[1] * T + p[0], 0.3) / 2
    return np.sum(np.cos(2 * np.arctan2(1.1 * np.sin(half), 0.8 * np.cos(half)) + p[1]))


# Each has the width of p[0]'s box, and whether the function repeats over it.
CASES = {
    "phase": (lambda p: np.sum(np.cos(T * p[1] - p[0]) ** 3), TAU, True),
    "rounded": (lambda p: np.sin(p[0]), 6.28, True),
    "degrees": (lambda p: np.sin(np.radians(p[0])) * p[1], 360, True),
    "turns": (lambda p: np.sum(np.sin(TAU * (T / 3 + p[0]))), 1, True),
    "hours": (lambda p: -np.sum(((T - p[0]) % 24 - 12) ** 2), 24, True),
    "half a turn, squared": (lambda p: np.sum(p[1] * np.sin(T - p[0]) ** 2), np.pi, True),
    "harmonics": (lambda p: np.sum(np.cos(HARMONICS * p[0])), TAU, True),
    "von mises": (lambda p: stats.vonmises.logpdf(T, 2.0, loc=p[0]).sum(), TAU, True),
    "orbit by tangent": (orbit_by_tangent, TAU, True),
    "orbit by halves": (orbit_by_halves, TAU, True),
    "half a turn": (lambda p: np.sin(p[0]), np.pi, False),
    "half the speed": (lambda p: np.sin(p[0] / 2), TAU, False),
    "frequency": (lambda p: np.sum(np.cos(T * p[0])), TAU, False),
    "scaled by another": (lambda p: np.cos(p[1] * p[0]), TAU, False),
    "also linear": (lambda p: np.cos(p[0]) + 1e-9 * p[0], TAU, False),
    "with a normal prior": (lambda p: np.cos(p[0]) - (p[0] - np.pi) ** 2, TAU, False),
    "a step": (lambda p: np.cos(p[0]) + (1.0 if p[0] > 3 else 0.0), TAU, False),
    "a change point": (lambda p: np.cos(p[0]) + np.sum(np.where(p[0] < T, T, 0.0)), TAU, False),
    "below another": (lambda p: np.cos(p[0]) if p[0] < p[1] + 3 else -np.inf, TAU, False),
    "unused": (lambda p: np.cos(p[1]), TAU, False),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("is_declared", [False, True])
def test_a_box_goes_round_only_where_the_function_repeats(name, is_declared):
    term, width, repeats = CASES[name]

    def walled(p):
        return term(p) - p[1] ** 2 if 0 < p[0] < width else -np.inf

    def bare(p):
        return term(p) - p[1] ** 2

    bounds = {"lower": [0, None], "upper": [width, None]} if is_declared else {}
    target = cn.compile(bare if is_declared else walled, [0.4, 0.5], **bounds).within_walls
    assert target.circles == ({"theta[0]": (0, width)} if repeats else {})


def test_phases_among_other_elements_are_found_in_a_loop():
    lower, upper = np.zeros(36), np.tile([5, TAU, TAU], 12)

    def waves(p):
        if not np.all((lower < p) & (p < upper)):
            return -np.inf
        curve = np.zeros(len(T))
        for k in range(12):
            curve += p[3 * k] * np.sin(p[3 * k + 1] * T + p[3 * k + 2])
        return -curve @ curve

    assert list(cn.compile(waves, np.ones(36)).within_walls.circles) == [
        f"theta[{k}]" for k in range(2, 36, 3)
    ]


@pytest.mark.parametrize("sampler", [cn.nuts, cn.metropolis])
@pytest.mark.parametrize("kappa", [0.0, 0.3, 2.0, 400.0])
def test_an_angle_at_its_seam_has_the_right_moments(sampler, kappa):
    """Within 4.5 standard errors: a false alarm in 1 of 4,000 runs of all eight."""

    def f(p):
        return kappa * np.cos(p["phi"]) - p["x"] @ p["x"] / 2

    fit = sampler(f, {"phi": cn.periodic(1.0), "x": np.zeros(2)}, n_samples=5000, seed=3)
    phi = fit["phi"]
    assert fit.diagnose().ok and phi.min() >= 0 and phi.max() < TAU
    for series, truth in [
        (np.cos(k * phi), special.ive(k, kappa) / special.ive(0, kappa)) for k in (1, 2)
    ] + [(np.sin(phi), 0)]:
        batches = np.asarray(series).reshape(25, -1, 4).mean(axis=1)
        assert abs(batches.mean() - truth) < 4.5 * batches.std() / 10
    assert np.allclose(fit.lp, kappa * np.cos(phi) - (fit["x"] ** 2).sum(axis=-1) / 2)


def test_summaries_are_circular_and_survive_saving(tmp_path):
    fit = cn.nuts(lambda p: 100 * np.cos(np.radians(p - 359)), cn.periodic(-20, 0, 360), seed=1)
    fit.save(tmp_path / "fit.nc")
    for result in (fit, cn.load(tmp_path / "fit.nc")):
        mean, sd, low, high = (cn.precis(result)[column][0] for column in ("mean", "sd", "5.5%", "94.5%"))
        assert abs(mean - 359) < 0.7 and abs(sd - 5.74) < 0.5 and low < 351 and high > 367
        assert result.periodic == {"theta": (0, 360)} and result.convergence.sd[0] == pytest.approx(sd)


def test_a_ring_through_two_angles_is_followed_all_the_way():
    def f(p):
        return 2000 * np.cos(p[0] + p[1] - 1) if np.all((p > 0) & (p < TAU)) else -np.inf

    fit = cn.nuts(f, [0.5, 0.5], seed=1)
    quarters = np.histogram(fit.flat[:, 0], 4, (0, TAU))[0] / len(fit.flat)
    assert fit.diagnose().ok and np.allclose(quarters, 0.25, atol=0.05) and fit.n_leapfrog.mean() < 30


def test_optimisers_go_through_the_seam():
    def f(p):
        return 50 * np.cos(p[0] + 0.05) if 0 < p[0] < TAU else -np.inf

    for estimate in (cn.mle(f, [0.5]), cn.quap(f, [0.5])):
        assert estimate.par[0] == pytest.approx(TAU - 0.05) and estimate.sd[0] == pytest.approx(50**-0.5)
        assert not estimate.problems


@pytest.mark.parametrize(
    ("prior", "circles"),
    [
        ("phi ~ dunif(0, 2 * pi)", {"phi": (0, TAU)}),
        ("phi ~ dunif(0, 3)", {}),
        ("phi ~ dvonmises(1, 0.1)", {"phi": (1 - np.pi, 1 + np.pi)}),
        ("phi ~ dvonmises(m, 0.1); m ~ dvonmises(0, 1)", {"phi": (-np.pi, np.pi), "m": (-np.pi, np.pi)}),
    ],
)
@pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")
def test_a_models_angles(prior, circles):
    model = cn.Model(f"y ~ dnorm(cos(t - phi), 0.5); {prior}", {"y": np.cos(T), "t": T})
    fit = cn.nuts(model, seed=1)
    assert fit.periodic == circles
    assert not circles or (fit.diagnose().ok and abs(np.mean(np.sin(fit["phi"]) > 0) - 0.5) < 0.08)
    assert np.isfinite(cn.prior(model, seed=1)["phi"]).all()


def test_a_hierarchy_keeps_its_map_beside_a_phase():
    groups = np.arange(60) % 12
    y = np.cos(T) + np.random.default_rng(0).normal(0, 1, 60)

    def f(p):
        prior = stats.norm.logpdf(p["a"], 0, p["tau"]).sum() - p["tau"]
        return prior - np.sum((y - p["a"][groups] - np.cos(T - p["phi"])) ** 2) / 2

    target = cn.compile(f, {"a": np.zeros(12), "tau": cn.positive(1), "phi": cn.periodic(1)})
    assert target.hierarchy.map is not None and cn.nuts(target, seed=1).diagnose().ok


def test_the_ends_must_be_finite_and_in_order():
    for low, high in ((0, np.inf), (1, 1), (None, 3)):
        with pytest.raises((ValueError, TypeError), match=r"periodic|less than"):
            cn.periodic(0.5, low, high)
