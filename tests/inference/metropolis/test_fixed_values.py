"""An integer that never moves: fixed by the data, or stuck."""

import numpy as np
import pytest

import cobnut as cn


def kinds(fit):
    return {finding.kind: finding.parameters for finding in fit.diagnose().findings}


def test_a_sighting_fixes_that_a_site_is_occupied(tmp_path):
    seen = np.array([0, 2, 0, 1, 3, 0, 0, 1])

    def occupancy(t):
        z, psi, p = t["z"], t["psi"], t["p"]
        if np.any(z < (seen > 0)):
            return -np.inf
        visits = seen * np.log(p) + (3 - seen) * np.log1p(-p)
        return np.sum(z * (np.log(psi) + visits) + (1 - z) * np.log1p(-psi))

    start = {"z": cn.integer(np.ones(8), 0, 1), "psi": cn.bounded(0.5, 0, 1), "p": cn.bounded(0.5, 0, 1)}
    cn.metropolis(occupancy, start, n_samples=20_000, seed=1).save(tmp_path / "fit.nc")
    found = kinds(fit := cn.load(tmp_path / "fit.nc"))
    fixed = fit.options["fixed_by_data"]
    assert fit.diagnose().ok and "fixed" in found and fixed == ["z[1]", "z[3]", "z[4]", "z[7]"]
    assert not set(found.get("acceptance", ())) & set(fixed)


def one_of_two(t):
    return -(t["x"] ** 2) if t["z"][0] + t["z"][1] == 1 else -np.inf


def tied_to_a_number(t):
    return -((t["x"] - t["z"][0]) ** 2) if abs(t["x"] - t["z"][0]) < 0.45 else -np.inf


def behind_a_valley(t):
    return -(t["x"] ** 2) - 500 * (t["z"][0] != 1)


@pytest.mark.parametrize("f", [one_of_two, tied_to_a_number, behind_a_valley])
def test_an_integer_with_other_values_is_stuck(f):
    with pytest.warns(cn.SamplingWarning, match="never moved"):
        fit = cn.metropolis(f, {"z": cn.integer([1, 0], 0, 1), "x": 1.0}, 200, 200, 1, seed=1)
    assert "z[0]" in kinds(fit)["stuck"] and "fixed" not in kinds(fit)
