"""Whole processes: from starting Python to having draws, and the time to compile each posterior.

python benchmarks/startup.py
"""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import SUITE, print_table, timed

import cobnut

FIRST_DRAWS = """
import numpy as np
import cobnut as cn

def log_post(beta, data):
    eta = data["X"] @ beta
    return np.sum(data["y"] * eta - np.logaddexp(0, eta)) - beta @ beta / {variance}

data = {{"X": np.column_stack([np.ones(6), np.arange(-1, 2, 0.5)]), "y": np.array([0, 0, 1, 0, 1, 1])}}
assert cn.nuts(log_post, np.zeros(2), data=data, seed=1).draws.shape == (1000, 4, 2)
"""
COMPILE = """
import sys, time
sys.path.insert(0, {folder!r})
import harness
programs, name = harness.programs, {name!r}
data, function, start = programs.load(name), getattr(programs, name), programs.start(name)
began = time.perf_counter()
harness.cn.compile(function, start, data=data).value_and_grad(start)
print(time.perf_counter() - began)
"""
STIFF_SOLVER = """
import cobnut as cn
def decay(x):
    return cn.cvode(lambda t, y, p: -p * y, [1], [0, 1], x[0], sensitivity="adjoint")[1, 0]
cn.compile(decay, [1.0]).value_and_grad([1.0])
"""


def run(script, cache):
    path = Path(cache) / "script.py"
    path.write_text(script)
    environment = os.environ | {"COBNUT_CACHE": cache}
    return timed(
        lambda: (
            subprocess.run([sys.executable, path], env=environment, check=True, capture_output=True).stdout
        )
    )


def compile_time(name):
    """With nothing cached. The stiff solver that `odeint` links to is built first, once for the machine."""
    with tempfile.TemporaryDirectory() as cache:
        if name == "one_compartment":
            yield ["the stiff solver, once for each machine", run(STIFF_SOLVER, cache)[1]]
        yield [name, float(run(COMPILE.format(folder=str(Path(__file__).parent), name=name), cache)[0])]


if __name__ == "__main__":
    compileall.compile_dir(Path(cobnut.__file__).parent, quiet=1)  # as pip does when it installs
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (run(FIRST_DRAWS.format(variance=50 + k), cache)[1] for k in range(8))
        alone = np.median([run("import numpy", cache)[1] for _ in range(5)])
    rows = [
        ["first run on a machine", first],
        ["a model never seen before", np.median(later)],
        ["importing NumPy alone", alone],
    ]
    print_table(["Whole process, 4 × 1,000 draws", "Seconds"], rows)
    print_table(["Compiling", "Seconds"], (row for name in SUITE for row in compile_time(name)))
