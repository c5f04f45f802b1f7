import errno
import json
import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
from posteriors import COVARIANCE, MEAN, correlated, gaussian, same_draws, unconverged

import cobnut as cn
from cobnut.sampling import lane
from cobnut.sampling.chain import Chain

pytestmark = unconverged


@pytest.fixture
def sample(tmp_path):
    return partial(cn.nuts, correlated(), n_samples=60, n_chains=2, seed=1, checkpoint=tmp_path / "run")


@pytest.mark.parametrize("method", [cn.nuts, partial(cn.metropolis, n_warmup=200)])
def test_a_disk_that_keeps_filling_up_loses_nothing(method, tmp_path, monkeypatch):
    """Attempts fail in turn while rows are appended, and while the state is replaced."""
    sample = partial(
        method, correlated(), n_samples=60, n_chains=2, seed=1, thin=2, save_warmup=True, n_threads=1
    )
    expected = sample()
    monkeypatch.setattr(lane, "_BLOCK_VALUES", 200)
    monkeypatch.setattr(lane, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(lane, "_SAVE_SHARE", np.inf)
    monkeypatch.setattr(Chain, "turn_seconds", 2e-4)
    flushes_left = 0

    def flush(descriptor):
        nonlocal flushes_left
        flushes_left -= 1
        if flushes_left < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", flush)
    for attempt in range(2000):
        flushes_left = 4 + attempt % 2
        try:
            fit = sample(checkpoint=tmp_path / "run")
            break
        except OSError as error:
            assert "intact" in error.__notes__[0]
    assert 1 < attempt < 1999
    assert same_draws(fit, expected)
    np.testing.assert_array_equal(fit.warmup.draws, expected.warmup.draws)
    assert all(np.array_equal(fit.tuning[name], expected.tuning[name]) for name in fit.tuning)


SCRIPT = """
import sys, time
import numpy as np
import cobnut as cn

def density(x):
    time.sleep(float(sys.argv[2]))
    return -0.5 * x @ x, -x

target = cn.Target.from_callable(density, np.zeros(2))
cn.nuts(target, n_warmup=50, n_samples=1000, n_chains=2, checkpoint=sys.argv[1])
"""


def test_a_killed_run_resumes_to_identical_draws(tmp_path):
    folder = tmp_path / "run"
    rows = folder / "chain-0.rows"
    with subprocess.Popen([sys.executable, "-c", SCRIPT, folder, "0.001"]) as process:
        while process.poll() is None and not (rows.exists() and rows.stat().st_size):
            time.sleep(0.02)
        process.kill()
    assert 0 < rows.stat().st_size < 1000 * 8 * 8

    target = cn.Target.from_callable(lambda x: (-0.5 * x @ x, -x), np.zeros(2))
    sample = partial(cn.nuts, target, n_warmup=50, n_samples=1000, n_chains=2)
    resumed = sample(checkpoint=folder)
    assert same_draws(resumed, sample(seed=resumed.seed))


def test_a_finished_run_is_read_back_shortened_or_lengthened(sample, monkeypatch):
    first = sample()
    assert same_draws(sample(n_samples=90), sample(n_samples=90, checkpoint=None))
    monkeypatch.setattr(lane.Lane, "take_turn", None)
    assert same_draws(sample(), first)


def test_a_run_with_min_ess_resumes_to_the_same_length(sample):
    expected = sample(min_ess=500, checkpoint=None)
    for _ in range(2):
        assert same_draws(sample(min_ess=500), expected)


@pytest.mark.parametrize(
    "change", [{"seed": 2}, {"n_chains": 3}, {"thin": 2}, {"n_warmup": 30}, {"target_accept": 0.9}], ids=str
)
def test_other_options_are_refused_by_name(sample, change):
    sample()
    with pytest.raises(ValueError, match=next(iter(change))):
        sample(**change)


@pytest.mark.parametrize("other", [{"mean": MEAN + [1e-8, 0, 0]}, {"mean": MEAN, "start": 0.5}])  # noqa: RUF005
def test_other_data_or_another_start_is_refused(sample, other):
    sample()
    with pytest.raises(ValueError, match="another model, data or start"):
        cn.nuts(gaussian(COVARIANCE, **other), **sample.keywords)


def test_data_that_matter_only_far_from_the_start_are_refused_too(sample):
    def log_post(x, slope):
        return -0.5 * (x[0] - 20) ** 2 + slope * max(x[0] - 10, 0)

    cn.nuts(log_post, [0.0], data=0.1, **sample.keywords)
    with pytest.raises(ValueError, match="another model, data or start"):
        cn.nuts(log_post, [0.0], data=0.2, **sample.keywords)


def test_other_files_are_never_written_over(sample, tmp_path):
    (tmp_path / "data.csv").write_text("x\n1\n")
    for path in (tmp_path, tmp_path / "data.csv"):
        with pytest.raises(ValueError, match="not a checkpoint"):
            sample(checkpoint=path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["x\n1\n"]


@pytest.mark.parametrize("name", ["run.json", "chain-0.npz", "chain-1.rows"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_file_is_called_damaged(sample, tmp_path, name, share):
    sample()
    path = tmp_path / "run" / name
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        sample()


def test_a_newer_format_is_refused(sample, tmp_path):
    sample()
    (tmp_path / "run" / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(ValueError, match="format 99"):
        sample()
