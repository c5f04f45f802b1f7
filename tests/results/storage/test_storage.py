import errno
import os
import sys
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from course import LINE_MODEL, groups_fit, line_data, line_quap, made_up_fit

import cobnut as cn
from cobnut.target.variables import Variable

FORMAT_1 = Path(__file__).with_name("format_1.nc")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def test_a_fit_comes_back_whole_and_predicts(path):
    fit = groups_fit()
    fit.save(path)
    loaded = cn.load(path)
    assert np.array_equal(loaded.draws, fit.draws) and loaded.variables == fit.variables
    assert (loaded.seed, loaded.options, loaded.rejections) == (fit.seed, fit.options, fit.rejections)
    for name in [*fit.stats, *fit.tuning]:
        assert np.array_equal(getattr(loaded, name), getattr(fit, name))
    assert loaded.divergent.dtype == bool and str(loaded.diagnose()) == str(fit.diagnose())
    new = {"town": ["Dol", "Newtown"], "x": [0.0, 1.0]}
    assert np.array_equal(cn.sim(loaded, new, seed=1), cn.sim(fit, new, seed=1))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_opens_the_file(path):
    import arviz as az

    groups_fit().save(path)
    data = az.from_netcdf(path)
    assert az.summary(data).loc["a[Dol]", "mean"] == pytest.approx(groups_fit()["a[Dol]"].mean(), abs=1e-3)
    assert data.log_likelihood["y"].shape == (4, 1000, 160)


def test_awkward_names_a_huge_seed_and_warmup(path):
    variables = [Variable("chain"), Variable("a/b é"), Variable("g", (2,), ("g",), (("<x\0>", "東京"),))]
    fit = made_up_fit(variables, seed=2**127 + 1, warmup=made_up_fit(variables, 20))
    fit.save(path)
    loaded = cn.load(path)
    assert (loaded.names, loaded.seed, loaded.model) == (fit.names, 2**127 + 1, None)
    assert np.array_equal(loaded.draws, fit.draws) and np.array_equal(loaded.warmup.lp, fit.warmup.lp)


def test_estimates_come_back(path):
    fit = line_quap()
    fit.save(path)
    loaded = cn.load(path)
    assert repr(loaded) == repr(fit) and cn.waic(loaded).score == cn.waic(fit).score
    cn.lm("y ~ x", line_data(5)).save(path)
    assert str(cn.precis(cn.load(path))) == str(cn.precis(cn.lm("y ~ x", line_data(5))))
    with pytest.warns(cn.EstimationWarning):
        cn.mle(lambda t: t[0], [0.5], lower=0, upper=1).save(path)
    assert "on a bound" in repr(cn.load(path))


def test_a_mode_is_saved_though_its_bounds_leave_no_draws(path):
    fit = cn.map_estimate(lambda x: -np.sum((x - 0.1) ** 2), np.ones(40), lower=0)
    fit.save(path)
    assert str(cn.precis(cn.load(path))) == str(cn.precis(fit))


def test_a_read_only_file_is_left_alone(path):
    path.write_bytes(b"old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="it is read-only"):
        made_up_fit([Variable("a")]).save(path)
    assert path.read_bytes() == b"old"


def double(x):
    return 2 * x


def test_helpers_are_given_again(path):
    fit = cn.quap(
        cn.Model(LINE_MODEL.replace("b * x", "double(b) * x"), line_data(), functions={"double": double})
    )
    fit.save(path)
    assert np.array_equal(cn.link(cn.load(path, functions={"double": double})), cn.link(fit))
    with pytest.warns(UserWarning, match="calls double"):
        bare = cn.load(path)
    assert bare["b"] == fit["b"]
    with pytest.raises(ValueError, match="functions="):
        cn.link(bare)


def test_format_1_still_opens():
    fit = cn.load(FORMAT_1)
    stored = xr.load_dataset(FORMAT_1, group="posterior", engine="h5netcdf")
    assert fit.names == ["a[north]", "a[south]", "sigma"] and (fit.method, fit.seed) == ("nuts", 1)
    assert np.array_equal(fit["a"], stored["a"].values.swapaxes(0, 1))
    assert np.array_equal(cn.link(fit, {"side": ["south"]})[:, 0], fit["a[south]"].ravel())


def test_levels_of_format_1_meet_new_data():
    """Both files were saved by release 0.1.0."""
    fit = cn.load(FORMAT_1.with_stem("format_1_zones"))  # three hours from noon in Oslo, in reverse order
    noon = pd.DataFrame({"g": [pd.Timestamp("2021-06-01 12:00", tz="Europe/Oslo")]})
    assert np.array_equal(cn.link(fit, noon)[:, 0], fit["a"][:, 0, 2])
    fit = cn.load(FORMAT_1.with_stem("format_1_spaces"))  # two levels that would now be one
    assert fit.names == ["a[a b]", "a[a\u00a0b]"] and np.array_equal(cn.link(fit), fit["a"][:, 0])


def test_lines_of_format_1_mean_what_they_did():
    """Release 0.1.0 saved this fit, and with its draws `kept`, which is `mu` as it computed that."""
    fit = cn.load(FORMAT_1.with_stem("format_1_lines"))
    assert "y_impute[2]" in fit.names and "y_impute" not in fit.model.variables
    np.testing.assert_allclose(cn.link(fit, names="mu"), fit["kept"][:, 0], rtol=1e-12)
    assert cn.sim(fit, names="y").shape == (10, 6) and "log_likelihood" in fit.to_arviz()


def test_damaged_newer_and_foreign_files(path):
    fit = made_up_fit([Variable("a")])
    fit.save(path)
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(fit.draws[5, 0].tobytes())] ^= 1
    for content in (b"", b"x,y\n1,2\n", whole[: len(whole) // 2], whole[:-1], flipped):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or damaged"):
            cn.load(path)
    path.write_bytes(whole)
    with h5netcdf.File(path, "a") as file:
        file["cobnut"].attrs["format"] = 3
    with pytest.raises(ValueError, match="format 3, which is newer"):
        cn.load(path)
    xr.Dataset({"x": 1.0}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="cobnut did not save it"):
        cn.load(path)


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space.*fit\.nc"):
        made_up_fit([Variable("a")]).save(path)
    assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]


def test_without_h5py_the_error_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="pip install h5py"):
        cn.load(tmp_path / "fit.nc")
