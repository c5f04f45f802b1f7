"""Inferred bounds and derived values, as the methods show them."""

import pickle

import numpy as np
import pytest

import cobnut as cn


def piled_up(theta):
    """A half-normal, and an exponential cut off at 1."""
    a, b = theta
    if not (a >= 0 and 0 < b < 1):
        return -np.inf
    return -0.5 * a * a + 20 * b


@pytest.mark.parametrize("method", [cn.nuts, cn.metropolis])
def test_mass_against_a_wall(method):
    fit = method(piled_up, [0.0, 0.5], names=["a", "b"], seed=1)  # the start lies on a closed bound
    assert fit.inferred_bounds == {"a": (0, np.inf), "b": (0, 1)}
    assert "a > 0, 0 < b < 1" in " ".join(str(cn.precis(fit)).split())
    assert method is cn.metropolis or not fit.divergent.any()
    # Five standard errors: a false alarm in under a hundred thousand runs.
    assert (np.abs(fit.flat.mean(axis=0) - [np.sqrt(2 / np.pi), 0.95]) < 5 * fit.convergence.mcse_mean).all()


def test_the_bounds_serve_the_optimisers():
    with pytest.warns(cn.EstimationWarning, match="bound"):
        estimate = cn.map_estimate(piled_up, [1.0, 0.5])
    np.testing.assert_allclose(estimate.par, [0, 1], atol=1e-5)


def test_a_compiled_target_keeps_the_coordinates_that_were_declared():
    target = cn.compile(piled_up, [1.0, 0.5])
    assert (target.value([2.0, 0.25]), target.value([-1.0, 0.5])) == (3.0, -np.inf)


def test_inferred_bounds_narrow_declared_ones():
    def function(p):
        return -p["scale"] - p["v"] @ p["v"] if p["scale"] < 3 and p["v"][1] > -1 else -np.inf

    target = cn.compile(function, {"scale": cn.positive(1.0), "v": np.zeros(2)}).within_walls
    assert target.inferred_bounds == {"scale": (0, 3), "v[1]": (-1, np.inf)}


def test_a_bound_too_far_away_for_a_transform_stays_a_wall():
    target = cn.compile(lambda x: -x @ x if -1e30 < x[0] < 1e30 and x[1] < 2 else -np.inf, [1.0, 1.0])
    assert target.within_walls.inferred_bounds == {"theta[1]": (-np.inf, 2)}


@pytest.mark.parametrize("start", [[-1.0, 0.5], [1.0, 1.0]])
def test_a_start_beyond_a_wall_names_the_line(start):
    with pytest.raises(ValueError, match=r"(?s)-inf at the start.*0 < b < 1"):
        cn.nuts(piled_up, start)


@pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")
def test_other_walls_are_counted_by_line_apart_from_divergences():
    def triangle(theta):
        if np.any(theta < 0):
            return -np.inf
        if theta[0] + theta[1] > 1:
            return -np.inf
        return 0.0

    bounced, fit = (cn.nuts(triangle, [0.2, 0.2], seed=1, adaptation=a) for a in ("auto", "stan"))
    assert (np.abs(bounced.flat.mean(axis=0) - 1 / 3) < 5 * bounced.convergence.mcse_mean).all()
    line = f"line {triangle.__code__.co_firstlineno + 3}"
    assert [line in cause for cause in fit.rejections] == [True]
    assert fit.divergent.sum() < 0.01 * sum(fit.rejections.values())
    (finding,) = [finding for finding in fit.diagnose().findings if finding.kind == "wall"]
    assert line in finding.summary and "cn.simplex" in finding.advice
    assert (np.abs(fit.flat.mean(axis=0) - 1 / 3) < 5 * fit.convergence.mcse_mean).all()  # as above


def blobs(x, outside):
    if x[0] < 0:
        return outside
    return -x @ x, x[0] * x[1], x.sum()


@pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")
class TestDerived:
    @pytest.mark.parametrize("outside", [-np.inf, (-np.inf, None), (-np.inf, 0, np.nan)])
    def test_values_of_one_shape_make_one_array(self, outside):
        fit = cn.nuts(lambda x: blobs(x, outside), [1.0, 1.0], n_samples=20, n_chains=2, seed=1)
        expected = np.stack([fit.draws.prod(axis=2), fit.draws.sum(axis=2)], axis=2)
        np.testing.assert_allclose(fit.derived, expected)
        assert fit.dim == 2 and fit.extend(5).derived.shape == (25, 2, 2)
        np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).discard(5).derived, expected[5:])

    def test_names_are_kept(self, tmp_path):
        def function(p):
            return -p["s"] - p["v"] @ p["v"], {"double": 2 * p["v"], "large": p["s"] > 1, "note": "text"}

        fit = cn.metropolis(function, {"s": cn.positive(1.0), "v": np.ones(3)}, 50, 20, seed=1).discard(2)
        fit.save(tmp_path / "fit.nc")
        fit = cn.load(tmp_path / "fit.nc")
        assert list(fit.derived) == ["double", "large"]
        np.testing.assert_array_equal(fit.derived["double"], 2 * fit["v"])
        np.testing.assert_array_equal(fit.derived["large"], fit["s"] > 1)

    def test_a_function_that_runs_as_plain_python_has_them_too(self):
        with pytest.warns(RuntimeWarning, match="plain Python"):
            fit = cn.metropolis(
                lambda x: (-abs(np.fft.fft(x.astype(np.float32))[0]), x[0] ** 2), [1.0], 20, 10, seed=1
            )
        np.testing.assert_allclose(fit.derived, fit.draws[..., 0] ** 2)

    def test_there_are_none_without_a_tuple(self):
        assert cn.nuts(piled_up, [1.0, 0.5], n_samples=10, seed=1).derived is None
