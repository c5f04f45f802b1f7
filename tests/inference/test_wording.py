"""Messages are for people: with other words in them, inference does the same."""

import pickle

import numpy as np
import pytest

import cobnut as cn
from cobnut.compiler import errors
from cobnut.compiler.analyses import rejections
from cobnut.target import transforms

pytestmark = pytest.mark.filterwarnings("ignore::cobnut.SamplingWarning")

RUN = {"n_warmup": 150, "n_samples": 100, "n_chains": 2, "seed": 1}


def triangle(theta):
    if np.any(theta < 0) or np.isnan(np.sqrt(1 - theta[0] - theta[1])):  # a wall that nothing bounces off
        return -np.inf
    return 0.0


def reword(monkeypatch):
    for module in (errors, rejections):
        monkeypatch.setattr(module, "WALL", "out of bounds")
    for kind in (transforms.Transform, transforms.Box):
        monkeypatch.setattr(kind, "description", "as it should be")


def outcome(fit):
    findings = [(finding.kind, finding.advice) for finding in fit.diagnose().findings]
    return (
        fit.draws.tolist(),
        fit.divergent.tolist(),
        [*fit.rejections.values()],
        fit.inferred_bounds,
        findings,
    )


def test_walls_are_told_from_divergences_in_any_words_and_in_saved_fits(monkeypatch, tmp_path):
    before = cn.nuts(triangle, [0.2, 0.2], checkpoint=tmp_path / "run", **RUN)
    before.save(tmp_path / "fit.nc")
    expected = outcome(before)
    assert "wall" in dict(expected[-1]) and before.inferred_bounds
    reword(monkeypatch)
    after = cn.nuts(triangle, [0.2, 0.2], **RUN)
    after.save(tmp_path / "after.nc")
    loaded = [cn.load(tmp_path / name) for name in ("run", "fit.nc", "after.nc")]
    for fit in (after, pickle.loads(pickle.dumps(after)), *loaded):
        assert outcome(fit) == expected
        assert all(cause.startswith("out of bounds") for cause in fit.rejections)


def test_coordinates_do_not_depend_on_how_a_constraint_is_described(monkeypatch):
    def sample():
        text = "y ~ dnorm(a[g], 1)\na[g] ~ dnorm(0, tau)\ntau ~ dexp(1)"
        return cn.nuts(cn.Model(text, {"y": [0.3, -1.0, 2.0, 0.5], "g": [1, 2, 3, 1]}), **RUN)

    expected = outcome(sample())
    reword(monkeypatch)
    assert outcome(sample()) == expected
