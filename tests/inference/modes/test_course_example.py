import os
import subprocess
import sys
from pathlib import Path

import pytest
from shared_files import SHARED, needs_shared

SCRIPT = Path(__file__).resolve().parents[3] / "examples" / "course_notes.py"


def run(*arguments):
    environment = os.environ | {"MPLBACKEND": "agg"}
    return subprocess.check_output([sys.executable, SCRIPT, *arguments], text=True, env=environment)


def figures_in(output, label):
    return [
        [float(x) for x in line.split()[1:3]] for line in output.splitlines() if line.startswith(label + " ")
    ]


def test_on_simulated_data(tmp_path):
    output = run("--sweeps", "20000", "--plots", tmp_path)
    assert figures_in(output, "b1")[-1][0] == pytest.approx(0.2, abs=0.01)
    (mle,), (mode,) = figures_in(output, "MLE"), figures_in(output, "MAP")
    assert mle[0] < mode[0] and mode[1] < mle[1]
    assert len(list(tmp_path.glob("*.png"))) == 5


@needs_shared
@pytest.mark.slow
def test_on_the_census_at_full_length():
    output = run(SHARED / "course" / "Howell1.csv")
    assert figures_in(output, "MLE")[0][0] == 991.006 and figures_in(output, "MAP")[0][1] == 1012.735
