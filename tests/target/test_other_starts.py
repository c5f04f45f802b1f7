"""`theta0=` with a compiled `Target`: the result of compiling afresh, without the compiling."""

import numpy as np
import pytest

import cobnut as cn
from cobnut.compiler.program import Program

pytestmark = pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")

RUN = {"n_warmup": 30, "n_samples": 20, "n_chains": 2, "seed": 1}
METHODS = [(cn.nuts, RUN), (cn.metropolis, RUN), (cn.mle, {}), (cn.map_estimate, {}), (cn.quap, {})]
LINES = "y ~ dnorm(a[g], 1)\na[g] ~ dnorm(0, tau)\ntau ~ dexp(1)\nsave> twice <- 2 * tau"


def two_peaks(theta):
    place, size = theta
    if size < 0:
        return -np.inf
    return -10 * (place**2 - 4) ** 2 - 20 * (size - 2) ** 2


def nested(p):
    return -p["scale"] - p["inner"]["w"] @ p["inner"]["w"]


def values(result):
    return result.draws if isinstance(result, cn.Fit) else result.par


def forbid_compiling(monkeypatch):
    monkeypatch.setattr(Program, "__init__", lambda *_, **__: pytest.fail("it was traced again"))


@pytest.mark.parametrize(("method", "options"), METHODS)
def test_every_method_starts_there_and_the_target_keeps_its_own_start(method, options, monkeypatch):
    expected = values(method(two_peaks, [-2.5, 3.0], **options))
    target = cn.compile(two_peaks, [2.5, 1.0])
    own = values(method(target, **options))
    forbid_compiling(monkeypatch)
    assert np.array_equal(values(method(target, theta0=[-2.5, 3.0], **options)), expected)
    assert expected[..., 0].max() < 0 < own[..., 0].min()
    assert np.array_equal(values(method(target, **options)), own)


def test_inferred_bounds_hold_for_the_new_start():
    target = cn.compile(two_peaks, [2.5, -1.0])  # where there is no density
    fit = cn.nuts(target, [2.5, 0.0], **RUN)  # on the bound
    assert fit.inferred_bounds == {"theta[1]": (0, np.inf)}
    for compiled in (target, fit.target):
        with pytest.raises(ValueError, match=r"(?s)-inf at the start, where theta\[1\] = -3.*size < 0"):
            cn.nuts(compiled, [2.5, -3.0], **RUN)
    assert np.array_equal(cn.nuts(fit.target, [2.5, 0.0], **RUN).draws, fit.draws)


def test_derived_values_are_found_though_the_first_start_had_none():
    def outside_a_disc(x):
        if x @ x < 4:
            return -np.inf
        return -x @ x, x[0] + x[1]

    fit = cn.metropolis(cn.compile(outside_a_disc, [0.1, 0.1]), [3.0, 0.0], **RUN)
    np.testing.assert_allclose(fit.derived, fit.draws.sum(axis=-1))


def test_a_start_is_given_by_name_as_a_vector_or_for_each_chain():
    def start(scale, w):
        return {"scale": cn.positive(scale), "inner": {"w": cn.simplex(w)}}

    target = cn.compile(nested, start(1.0, [0.5, 0.5]))
    for theta0 in (start(2.0, [0.1, 0.9]), {"inner": {"w": [0.1, 0.9]}, "scale": 2}, [2, 0.1, 0.9]):
        assert target.starting_at(theta0).starts.points.tolist() == [[2, 0.1, 0.9]]
    rows = [start(scale, [0.3, 0.7]) for scale in (1.0, 2.0, 3.0)]
    options = RUN | {"n_chains": None}
    fit = cn.nuts(target, rows, **options)
    assert fit.n_chains == 3 and np.array_equal(fit.draws, cn.nuts(nested, rows, **options).draws)

    for theta0, message in [
        ([-1, 0.5, 0.5], "scale = -1, but must be positive"),
        ([0, 0.5, 0.5], "scale = 0, on the edge"),
        ([1, 0.5, 0.6], "summing to one"),
        ([1, 0.5], "theta0 must be a dict or a vector of length 3"),
        ({"scale": 1}, "no value for 'inner.w'"),
        ({"scale": cn.bounded(1, 0, 2), "inner": {"w": 0.5}}, "gives scale another constraint"),
    ]:
        with pytest.raises(ValueError, match=message):
            cn.nuts(target, theta0, **RUN)


def test_a_compiled_model_goes_on_from_draws(monkeypatch):
    model = cn.Model(LINES, {"y": [0.3, -1.0, 2.0, 0.5], "g": [1, 2, 3, 1]})
    target = cn.compile(model)
    last = cn.nuts(target, **RUN).draws[-1]  # with the saved value
    forbid_compiling(monkeypatch)
    still = cn.nuts(target, last, n_warmup=0, n_samples=1, step_size=1e-9, max_treedepth=1, seed=1)
    np.testing.assert_allclose(still.draws[0], last, atol=1e-6)
    with pytest.raises(TypeError, match="theta0 goes with a function, not with a Model"):
        cn.nuts(model, last)


def test_a_foreign_density_starts_elsewhere():
    target = cn.Target.from_callable(lambda x: (-((x[0] ** 2 - 4) ** 2), -4 * x * (x**2 - 4)), [1.5])
    assert [cn.mle(target).par[0], cn.mle(target, [-1.5]).par[0]] == pytest.approx([2, -2])
