"""How the time to compile grows with the program.

python benchmarks/compile_time.py [KIND ...] [--sizes N ...]

Each program has new constants, so that no cached machine code serves it. The time is of `cn.nuts` up to its
first draws, on the processor.
"""

import argparse
import runpy
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from harness import print_table

import cobnut as cn

STEPS = (
    "a = np.tanh({c} * a + p[{k}] * x)",
    "b = b * np.exp(-{c} * a**2) + p[{k}]",
    "s = s - {c} * np.sum((a - b) ** 2)",
    "a = np.where(b > {c}, a, a * p[{k}]) - np.mean(a)",
    "b = np.sqrt(1 + {c} * b**2) - np.log1p(x**2) * p[{k}]",
)


def array_lines(n, constants):
    lines = [STEPS[k % len(STEPS)].format(c=constants[k], k=k % 8) for k in range(n)]
    return ["a, b, s = x, 2 * x, -p @ p", *lines, "return s"], np.full(8, 0.1)


def scalars_with_walls(n, constants):
    names = [f"v{k}" for k in range(n)]
    walls = [
        f"if not -{9 + c} < {name} < 9: return -np.inf" for name, c in zip(names, constants, strict=True)
    ]
    terms = [f"s -= ({name} - {c}) ** 2" for name, c in zip(names, constants, strict=True)]
    return [f"{', '.join(names)} = p", *walls, "s = 0.0", *terms, "return s"], np.zeros(n)


def constrained_entries(n, constants):
    terms = [f"s -= (p['v{k}'] - {c}) ** 2" for k, c in enumerate(constants)]
    return ["s = 0.0", *terms, "return s"], {f"v{k}": cn.positive(1.0) for k in range(n)}


KINDS = {kind.__name__: kind for kind in (array_lines, scalars_with_walls, constrained_entries)}


def seconds(kind, n):
    lines, start = kind(n, np.random.default_rng().uniform(0.2, 0.9, n).round(6).tolist())
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / "program.py"
        header = "import numpy as np\nx = np.linspace(-1, 1, 50)\ndef f(p):\n"
        path.write_text(header + "".join(f"    {line}\n" for line in lines))
        f, began = runpy.run_path(str(path))["f"], time.process_time()
        cn.nuts(f, start, n_warmup=0, n_samples=1, n_chains=1, max_treedepth=1, progress=False)
        return time.process_time() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[30, 100, 200, 300])
    options = parser.parse_args()
    seconds(array_lines, 5)  # loads the compiler and the sampler
    rows = ([name, *(seconds(KINDS[name], n) for n in options.sizes)] for name in options.kinds)
    print_table(["Program", *map(str, options.sizes)], rows)
