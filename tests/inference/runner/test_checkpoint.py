import errno
import json
import os
import shutil
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from posteriors import COVARIANCE, MEAN, correlated, gaussian, same_draws, unconverged

import cobnut as cn
from cobnut.inference.runner import chain_task
from cobnut.inference.runner.chain import Chain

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
    monkeypatch.setattr(chain_task, "_BLOCK_VALUES", 200)
    monkeypatch.setattr(chain_task, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(chain_task, "_SAVE_SHARE", np.inf)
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
    with warnings.catch_warnings(action="ignore"):  # the other chain may have saved nothing
        unfinished = cn.load(folder)
    resumed = sample(checkpoint=folder)
    assert np.array_equal(unfinished.draws, resumed.draws[: unfinished.n_samples])
    assert same_draws(resumed, sample(seed=resumed.seed))


def test_a_finished_run_is_read_back_shortened_or_lengthened(sample, monkeypatch):
    first = sample()
    assert same_draws(sample(n_samples=90), sample(n_samples=90, checkpoint=None))
    monkeypatch.setattr(chain_task.ChainTask, "take_turn", None)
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


@pytest.mark.parametrize("name", ["run.json", "chain-0.npz", "chain-1.rows"])
def test_no_changed_bit_gives_other_draws(sample, tmp_path, name):
    expected, path = sample(), tmp_path / "run" / name
    whole, n_refused = path.read_bytes(), 0
    for position in range(0, len(whole), len(whole) // 60):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        try:
            assert_same_fit(cn.load(path.parent), expected)  # an archive has bytes that mean nothing
        except ValueError as error:
            assert f"{name} is damaged" in str(error) or "format" in str(error)
            n_refused += 1
    assert n_refused > 45


def test_a_damaged_chain_is_refused_and_can_be_run_again(sample, tmp_path):
    expected, folder = sample(), tmp_path / "run"
    for suffix in ".rows", ".npz":
        shutil.copy(folder / f"chain-0{suffix}", folder / f"chain-1{suffix}")
    with pytest.raises(ValueError, match=r"chain-1.rows is damaged. Delete chain-1.npz"):
        sample()
    (folder / "chain-1.npz").unlink()
    with pytest.warns(UserWarning, match="chain 1 has no draws"):
        assert cn.load(folder).draws.shape == (0, 2, 3)
    assert same_draws(sample(), expected)


def assert_same_fit(actual, expected):
    for name in "draws", "stats", "tuning", "options", "seed", "method", "names":
        np.testing.assert_equal(getattr(actual, name), getattr(expected, name), name)
    assert [values.dtype for values in actual.stats.values()] == [v.dtype for v in expected.stats.values()]
    assert (actual.warmup is None) == (expected.warmup is None)
    if expected.warmup is not None:
        np.testing.assert_equal(actual.warmup.draws, expected.warmup.draws)
        np.testing.assert_equal(actual.warmup.stats, expected.warmup.stats)


@pytest.mark.parametrize("method", [cn.nuts, partial(cn.metropolis, n_warmup=200)])
def test_a_checkpoint_opens_as_the_fit_that_it_gave(method, tmp_path):
    def walled(x):
        return (
            -x @ x if x[0] > 0 and np.isfinite(np.log(1 - x[0] - x[1])) else -np.inf
        )  # no bouncing off that

    fit = method(walled, [0.2, 0.1], n_samples=60, seed=1, thin=3, save_warmup=True, checkpoint=tmp_path)
    loaded = cn.load(tmp_path)
    assert_same_fit(loaded, fit)
    assert loaded.inferred_bounds and loaded.rejections == fit.rejections != {}
    assert str(loaded.diagnose()) == str(fit.diagnose())


def test_chains_of_unequal_length_open_to_the_shortest(sample, tmp_path):
    short = sample(checkpoint=tmp_path / "short", n_samples=25)
    sample()
    shutil.copy(tmp_path / "short" / "chain-1.npz", tmp_path / "run")  # as if killed between two writes
    assert np.array_equal(cn.load(tmp_path / "run").draws, short.draws)


FORMAT_1 = Path(__file__).with_name("format_1")  # made by cobnut 0.1.0, with the script in there


@pytest.mark.parametrize("name", ["nuts", "metropolis"])
def test_format_1_opens_whole_and_is_left_alone(sample, tmp_path, name):
    folder = shutil.copytree(FORMAT_1 / name, tmp_path / "run")
    with pytest.raises(ValueError, match=r"another release.*cn\.load"):
        sample()
    loaded, saved = cn.load(folder), cn.load(FORMAT_1 / f"{name}.nc")
    assert loaded.draws.shape == (20, 2, 3) and loaded.names == ["z[0]", "z[1]", "sd"]
    assert_same_fit(loaded, saved)
    assert sum(loaded.rejections.values()) == sum(saved.rejections.values()) > 0


def test_zeros_in_format_1_are_noticed(tmp_path):
    path = shutil.copytree(FORMAT_1 / "nuts", tmp_path / "run") / "chain-1.rows"
    path.write_bytes(bytes(512) + path.read_bytes()[512:])
    with pytest.raises(ValueError, match="is damaged"):
        cn.load(path.parent)


def test_a_newer_format_is_refused(sample, tmp_path):
    sample()
    (tmp_path / "run" / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(ValueError, match="format 99"):
        sample()
