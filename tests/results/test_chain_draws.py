"""With four chains, four draws and four elements, no length can tell the axes apart."""

import pickle

import numpy as np
import pytest

import cobnut as cn
from cobnut.target.variables import Variable, Variables

DRAWS = np.random.default_rng(1).normal(size=(4, 4, 5))
VARIABLES = Variables([Variable("s"), Variable.numbered("a", (4,))])
FIT = cn.Fit(draws=DRAWS, variables=VARIABLES, method="nuts", seed=1, stats={})
X = np.arange(4.0)

POOLED = [
    lambda s, a: s - a[:, :, 0],
    lambda s, a: np.exp(a[..., 1]) > 2 * s,
    lambda s, a: np.where(s > 0, s, 0).astype(float).copy(),
    lambda s, a: s[..., None] + a * X,
    lambda s, a: a @ X,
    lambda s, a: a.mean(-1) + a.std(axis=2) + a.sum(2) + a.argmax(2),
    lambda s, a: np.diff(a),
    lambda s, a: np.median(a, 2).round(1),
    lambda s, a: np.stack([s, s], axis=-1),
    lambda s, a: a[1:, :, [0, 2]],
]
PLAIN = [
    lambda s, a: a.mean(1),
    lambda s, a: a.sum(0),
    lambda s, a: a[:, 0],
    lambda s, a: a[s > 0],
    lambda s, a: s.T,
    lambda s, a: a.reshape(16, 4),
    lambda s, a: np.stack([s, s])[0],
    lambda s, a: np.median(a, axis=1),
    lambda s, a: pickle.loads(pickle.dumps(s)),
]


@pytest.mark.parametrize("f", POOLED)
def test_what_keeps_the_chains_is_pooled(f):
    expected = np.ravel(f(DRAWS[..., 0], DRAWS[..., 1:]).mean(axis=(0, 1)))
    assert cn.precis({"x": f(FIT["s"], FIT["a"])})["mean"] == pytest.approx(expected)


@pytest.mark.parametrize("f", PLAIN)
def test_anything_else_is_a_plain_array(f):
    values = f(FIT["s"], FIT["a"])
    assert type(values) is np.ndarray and np.array_equal(values, f(DRAWS[..., 0], DRAWS[..., 1:]))
    assert len(cn.precis(values)) == 4


def test_it_looks_and_reduces_like_any_array():
    assert repr(FIT["s"]) == repr(DRAWS[..., 0]) and str(FIT["s"]) == str(DRAWS[..., 0])
    assert type(FIT["s"].mean()) is type(FIT["s"].max()) is type(np.quantile(FIT["s"], 0.5)) is np.float64
