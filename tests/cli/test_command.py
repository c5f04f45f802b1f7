"""The installed command, in a process of its own; and in this process where there are many cases."""

import csv
import json
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from course import GROUPS_MODEL, HOWELL_MODEL, LINE_MODEL, groups_data, line_data, line_fit, line_quap
from shared_files import SHARED, needs_shared
from typer.testing import CliRunner

import cobnut as cn
from cobnut.cli import failures
from cobnut.cli.main import app

COMMAND = shutil.which("cobnut", path=sysconfig.get_path("scripts"))
FUNCTIONS = """\
import numpy as np

print("loading")

def by_position(theta, data):
    a, b, sigma = theta
    return -len(data["y"]) * np.log(sigma) - 0.5 * np.sum(((data["y"] - a - b * data["x"]) / sigma) ** 2)

def by_name(theta, data):
    return by_position((theta["a"], theta["b"], theta["sigma"]), data)

def objects(theta, data):
    raise RuntimeError("not today")

def double(value):
    return 2 * value
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setattr(failures, "user_files", set())
    (tmp_path / "model.txt").write_text(LINE_MODEL)
    (tmp_path / "code.py").write_text(FUNCTIONS)
    pd.DataFrame(line_data()).to_csv("data.csv", index=False)
    return tmp_path


def installed(line, status=0):
    result = subprocess.run([COMMAND, *line.split()], capture_output=True, text=True, timeout=120)
    assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
    return result


def here(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def means(result):
    return {row["name"]: row["mean"] for row in json.loads(result.stdout)["parameters"]}


def test_fit_then_summary_then_predict(files):
    fitted = installed("fit model.txt data.csv --seed 1 --out fit.nc --report report.html")
    assert str(cn.precis(line_fit())) in fitted.stdout
    assert "cobnut fit model.txt data.csv --seed 1" in (files / "report.html").read_text()
    assert installed("summary fit.nc").stdout == fitted.stdout

    (files / "new.csv").write_text("who;X\n=evil();0,5\nAnn;2\n")
    installed("predict fit.nc new.csv --out predicted.csv")
    first, second = csv.DictReader((files / "predicted.csv").read_text().splitlines())
    assert first["who"] == "'=evil()"
    assert float(second["mu mean"]) == pytest.approx(np.mean(line_fit()["a"] + 2 * line_fit()["b"]))
    assert (
        float(second["y 5.5%"])
        < float(second["mu 5.5%"])
        < float(second["mu 94.5%"])
        < float(second["y 94.5%"])
    )


def test_dates_and_lists_pass_through_to_json_predictions():
    line_quap().save("line.nc")
    day = pl.Series([datetime(2020, 1, 31)], dtype=pl.Datetime("ns"))
    pl.DataFrame({"x": [1.0], "day": day, "tags": [[1, 2]]}).write_parquet("new.parquet")
    (row,) = json.loads(here("predict line.nc new.parquet --json").stdout)["rows"]
    assert (row["day"], row["tags"]) == ("2020-01-31", "[1 2]")


def test_compare(files):
    line_quap().save("line.nc")
    cn.quap(cn.Model("y ~ dnorm(a, 2)\na ~ dnorm(0, 5)", line_data())).save("level.nc")
    models = json.loads(installed("compare level.nc line.nc --json").stdout)["models"]
    assert [row["model"] for row in models] == ["line.nc", "level.nc"]
    assert models[0]["score"] == pytest.approx(cn.waic(line_quap()).score)
    assert "PSIS" in here("compare level.nc line.nc --method psis").stdout


def test_demo_recovers_its_truth():
    assert means(installed("demo --json")) == pytest.approx({"a": 65, "b": 0.7, "sigma": 6}, rel=0.15)


@needs_shared
def test_the_census_as_r_wrote_it(files):
    (files / "howell.txt").write_text(HOWELL_MODEL)
    found = means(installed(f"fit howell.txt {SHARED}/course/Howell1.csv --method mle --json"))
    exact = cn.lm("weight ~ height", pd.read_csv(SHARED / "course" / "Howell1.csv", sep=";"))
    assert [found["intercept"], found["beta"]] == pytest.approx(exact.par)


def test_a_killed_run_resumes_to_the_same_draws(files):
    line = "fit model.txt data.csv --seed 1 --n-chains 2 --n-samples 500 --thin 400"
    process = subprocess.Popen([COMMAND, *line.split(), "--checkpoint", "run"], stdout=subprocess.DEVNULL)
    while process.poll() is None and len(list(files.glob("run/*"))) < 3:
        time.sleep(0.005)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert installed(f"{line} --checkpoint run --json").stdout == here(f"{line} --json").stdout


def test_exit_statuses_differ():
    assert "No such file" in installed("fit model.txt absent.csv", 2).stderr
    failed = json.loads(installed("fit model.txt data.csv --n-samples 10 --seed 1 --json", 3).stdout)
    assert failed["ok"] is False and failed["findings"] and len(failed["parameters"]) == 3


@pytest.mark.parametrize("command", ["", "fit", "summary", "compare", "predict", "demo"])
def test_help(command):
    assert "Usage" in here(f"{command} --help").stdout


@pytest.mark.parametrize("method", ["quap", "mle", "map", "metropolis"])
def test_every_method(method):
    found = means(here(f"fit model.txt data.csv --method {method} --seed 1 --json"))
    assert found == pytest.approx(dict(zip(line_quap().names, line_quap().par, strict=True)), abs=0.02)


def test_an_untidy_table_gives_the_same_fit(files):
    table = pd.DataFrame(line_data()).rename(columns={"x": " X", "y": "Y "})
    (files / "untidy.csv").write_text(
        "\ufeffMy data\r\n\r\n" + table.to_csv(sep=";", decimal=",", lineterminator="\r\n\r\n")
    )
    table.to_excel("book.xlsx", startrow=2, engine="xlsxwriter")
    for model in ("model.txt", "code.py:by_position --start 0,0,1 --lower=-inf,-inf,0"):
        clean = means(here(f"fit {model} data.csv --method quap --json"))
        for name in ("untidy.csv", "book.xlsx"):
            assert means(here(f"fit {model} {name} --method quap --json")) == pytest.approx(clean, rel=1e-10)


def test_a_function_with_named_starts_and_a_model_with_helpers(files):
    named = here("fit code.py:by_name data.csv --start a=0,b=0,sigma=1 --lower sigma=0 --method mle --json")
    assert means(named)["b"] == pytest.approx(cn.lm("y ~ x", line_data())["x"])
    (files / "model.txt").write_text(LINE_MODEL.replace("b * x", "double(b) * x"))
    helped = here("fit model.txt data.csv --functions code.py --method mle --json --out fit.nc")
    assert means(helped)["b"] == pytest.approx(means(named)["b"] / 2)
    assert len(json.loads(here("predict fit.nc data.csv --functions code.py --json").stdout)["rows"]) == 200


def test_numbers_that_are_used_as_labels_get_a_warning(files):
    (files / "plots.csv").write_text("plot,y\n1,2.5\n2,3.5\n?,1.0\n")
    (files / "model.txt").write_text("y ~ dnorm(a[plot], 1)\na[plot] ~ dnorm(0, 5)")
    assert (
        "used as labels, not numbers: line 4 has '?'" in here("fit model.txt plots.csv --method map").stderr
    )


def test_labels_stay_text_in_the_terminal(files):
    table = pd.DataFrame(groups_data()).replace({"Dol": "\x1b[2J[bold]Dol"})
    table.to_csv("groups.csv", index=False)
    (files / "model.txt").write_text(GROUPS_MODEL)
    output = here("fit model.txt groups.csv --seed 1").stdout
    assert r"a[\x1b[2J[bold]Dol]" in output and "\x1b" not in output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit model.txt data.csv --out data.csv", "would overwrite the input data.csv"),
        ("fit model.txt data.csv --report alias", "would overwrite the input model.txt"),
        ("fit model.txt data.csv --out a --report ./a", "would overwrite the file of --out"),
        ("predict data.csv dirty.csv --out dirty.csv", "would overwrite"),
        ("fit model.txt data.csv --out absent/fit.nc", "there is no folder"),
        ("fit model.txt data.csv --method quap --n-chains 2", "--n-chains does not go with --method quap"),
        ("fit model.txt data.csv --target-accept 2", "target_accept"),
        ("fit model.txt data.csv --prob 89", "prob must be between 0 and 1"),
        ("fit data.csv model.txt", "MODEL comes first"),
        ("fit model.txt", "needs a DATA file"),
        ("fit model.txt dirty.csv", "line 3 has 'about 2', which is not a number"),
        ("fit code.py:by_position dirty.csv --start 0,0,1", "line 3 has 'about 2'"),
        ("fit code.py:by_name data.csv --start 0 --functions code.py", "--functions goes with `~` lines"),
        ("fit code.py data.csv", "code.py:NAME"),
        ("fit code.py:by_nmae data.csv --start 0", "Did you mean 'by_name'"),
        ("fit code.py:by_name data.csv --start one", "--start must look like"),
        ("fit code.py:objects data.csv --start 0", "not today"),
        ("summary data.csv", "not a file that cobnut saved"),
    ],
)
def test_a_mistake_gets_a_message_and_harms_nothing(files, line, message):
    (files / "alias").symlink_to("model.txt")
    (files / "dirty.csv").write_text("x,y\n1,2\nabout 2,3\n3,5\n")
    before = {path: path.read_bytes() for path in files.iterdir()}
    result = here(f"{line} --json", 2)
    assert message in result.stderr and message in json.loads(result.stdout)["error"]
    assert {path: path.read_bytes() for path in files.iterdir() if path.is_file()} == before
