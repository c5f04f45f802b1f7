"""A table means the same in any file and folder, and the flags that change it."""

import json
import shlex
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from typer.testing import CliRunner

import cobnut as cn
from cobnut.cli import failures
from cobnut.cli.main import app

GROUPS = "y ~ dnorm(mu, 1); mu <- a[g]; a[g] ~ dnorm(0, 50)"
LINE = "y ~ dnorm(mu, 1); mu <- a + b * x + c * z; c(a, b, c) ~ dnorm(0, 50)"
GAPS = "x,z,y,A\n0,0,1,\nNA,1,9,1\n1,0,3,\n\n5,,9,1\n0,1,4,\n7,7,,1\n1,1,6,\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr(failures, "user_files", set())


def command(line, status=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def fit(text, rest="data.csv", status=0, method="map"):
    Path("model.txt").write_text(text)
    result = command(f"fit model.txt {rest} --method {method} --out fit.nc", status)
    return result.stderr if status else cn.load("fit.nc")


def write_groups(ids):
    rows = "".join(f"{g},{10 * k + j}\n" for k, g in enumerate(ids) for j in range(3))
    Path("data.csv").write_text("g,y\n" + rows, encoding="utf-8")


def predicted(text, flags=""):
    Path("new.csv").write_text(text)
    return json.loads(command(f"predict fit.nc new.csv --json {flags}").stdout)["rows"]


@pytest.mark.parametrize("ids", [["1.1", "1.10", "1.2"], ['"01"', '"001"', '"2"']])
def test_ids_that_look_like_one_number_stay_apart(ids):
    write_groups(ids)
    assert len(fit(GROUPS).names) == 3


def test_new_ids_are_read_as_the_fitted_ones_were_and_echoed():
    write_groups(["01", "2A", "75"])
    fit(GROUPS)
    rows = predicted("g,zip,w\n01,007,1.5\n75,12,2\n")
    assert_allclose([row["mu mean"] for row in rows], [1, 21], atol=0.2)
    assert [(row["g"], row["zip"], row["w"]) for row in rows] == [("01", "007", 1.5), ("75", "12", 2)]


def test_a_no_break_space_is_a_space():
    write_groups(["North field", "North\u00a0field", "West bank"])
    assert len(fit(GROUPS).names) == 2


def test_a_folder_name_is_not_data():
    Path("n=100").mkdir()
    duckdb.sql("select 4 as k, 10 as n").write_parquet("n=100/data.parquet")
    assert_allclose(fit("k ~ dbinom(n, p); p ~ dunif(0, 1)", "n=100/data.parquet")["p"], 0.4, 1e-4)


def test_one_instant_in_two_time_zones_is_one_level():
    t = pd.date_range("2021-06-01 12:00", periods=3, freq="h", tz="Europe/Oslo")
    estimate = cn.quap(cn.Model(GROUPS, pd.DataFrame({"g": t, "y": [0.0, 10, 20]})))
    assert_allclose(
        cn.link(estimate, pd.DataFrame({"g": t.tz_convert("UTC")})).mean(0), [0, 10, 20], atol=0.3
    )


def test_drop_missing_looks_only_at_the_columns_that_are_used():
    Path("data.csv").write_text(GAPS)
    assert "missing" in fit(LINE, status=2)
    estimate = fit(LINE, "data.csv --drop-missing", method="mle")
    assert_allclose([estimate[name] for name in "abc"], [1, 2, 3], atol=1e-5)
    said = command("fit model.txt data.csv --drop-missing --method mle").stderr
    assert said == "Left out 3 rows with missing values of x, y, z: lines 3, 6, 8.\n"
    rows = predicted(GAPS, "--drop-missing")
    assert [(row["row"], row["x"]) for row in rows] == [("1", 0), ("3", 1), ("5", 0), ("6", 7), ("7", 1)]


def test_rows_keep_their_numbers_beside_dropped_ones():
    Path("data.csv").write_text("k,x\n1,\nNA,1\n2,1\n-1,0\n")
    text = "k ~ dpois(exp(a * x)); a ~ dnorm(0, 1)"
    assert "row 4" in fit(text, "data.csv --drop-missing", 2)
    Path("data.csv").write_text("k,x\n1,\n2,1\nNA,1\n1,1\n")
    assert list(cn.waic(fit(text, "data.csv --drop-missing")).to_pandas().index) == ["k[2]", "k[4]"]


def test_a_function_gets_complete_rows_and_settings():
    Path("data.csv").write_text("y,g\n1,a\n9,\n3,b\nNA,c\n")
    Path("f.py").write_text("def f(t, d):\n    return -((d['y'] - d['k'] * t[0]) ** 2).sum()\n")
    result = command("fit f.py:f data.csv --start 0 --drop-missing --set k=4 --method map --json")
    assert json.loads(result.stdout)["parameters"][0]["mean"] == pytest.approx(0.5)


def test_set():
    assert_allclose(fit("k ~ dbinom(n, p); p ~ dunif(0, 1)", "--set k=3,5 --set n=10")["p"], 0.4, 1e-4)
    Path("data.csv").write_text(GAPS)
    fit(LINE, "data.csv --drop-missing", method="mle")
    rows = predicted("x,z\n0,5\n1,5\n", "--set z=1")
    assert_allclose([row["mu mean"] for row in rows], [4, 6], atol=0.1)
    assert "--set has 'zz', which" in command("predict fit.nc new.csv --set zz=1", 2).stderr


def test_levels_and_constraints():
    Path("data.csv").write_text("Rating\n" + "poor\n" * 7 + '"fair, or so"\n' * 2 + "good\n")
    flags = """data.csv --levels 'rating=poor,"fair, or so",good'"""
    estimate = fit("rating ~ dordlogit(0, cut); cut ~ dnorm(0, 1.5)", flags, method="mle")
    assert_allclose(estimate["cut"], special.logit([0.7, 0.9]), rtol=1e-4)
    Path("model.txt").write_text("m ~ dnorm(mu, 1); mu ~ dnorm(0, 1)")
    command("fit model.txt --set m=-1 --constraint mu=lower=2,upper=3 --seed 1 --out fit.nc")
    assert np.ptp(np.r_[2, 3, cn.load("fit.nc")["mu"].ravel()]) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set N", "--set must look like"),
        ("--set N=1", "does not use"),
        ("--levels g=a --levels g=b", "'g' twice"),
        ("--levels gg=a,b", "not a column"),
        ("--constraint aa=lower=0", "not a parameter"),
        ("--constraint a=big", "not a constraint"),
    ],
)
def test_a_bad_flag_is_named(flags, message):
    write_groups("ab")
    assert message in fit(GROUPS, f"data.csv {flags}", 2)


def test_an_infinite_cell_is_named_by_line_and_column():
    Path("data.csv").write_text("Title\n\ng,y,unused\na,1,Inf\nb,NA,1\nb,-Inf,2\n")
    said = fit(GROUPS, "data.csv --drop-missing", 2)
    assert "In data.csv, line 6, column 'y' is infinite." in said and "unused" not in said


def test_a_formula_in_the_place_of_a_file():
    Path("data.csv").write_text("k,n,g\n1,10,01\n3,10,01\n6,10,2\n,10,2\n")
    flags = "--family binomial --prior 'b=normal(0, 1e4)' --prior 'Intercept=normal(0, 1e4)' --method map"
    command(f"fit 'k | trials(n) ~ factor(g)' data.csv {flags} --out fit.nc")
    assert_allclose([row["mu mean"] for row in predicted("g,n\n2,1\n01,1\n")], [0.6, 0.2], atol=0.03)
    assert "go with a formula" in fit(GROUPS, "data.csv --family poisson", status=2)


def test_a_formulas_group_effects_are_not_printed_and_can_be_left_out_of_predictions():
    Path("data.csv").write_text(
        "y,x,g\n" + "".join(f"{k % 2 + 5 * (k % 3) + k % 5 / 10},{k % 2},{k % 3}\n" for k in range(30))
    )
    said = command("fit 'y ~ x + (1 | g)' data.csv --method mle --out fit.nc").stdout
    assert "sd_g" in said and "r_g[" not in said
    Path("new.csv").write_text("x\n1\n")
    rows = json.loads(command("predict fit.nc new.csv --groups average --json").stdout)["rows"]
    assert rows[0]["mu mean"] == pytest.approx(6.2, abs=0.2)
    assert "groups must be" in command("predict fit.nc new.csv --groups all", 2).stderr
