"""One-line uses of the library's functions, from the text files in tests/library."""

import cmath
import copy
import dataclasses
import functools
import itertools
import math
import operator
import statistics
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.fft
import scipy.fftpack
import scipy.integrate
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.sparse
import scipy.sparse.linalg
import scipy.spatial
import scipy.stats
from scipy import special

X = np.random.default_rng(5).uniform(0.1, 0.9, 24)
NAMESPACE = {
    **{
        module.__name__: module
        for module in (math, cmath, copy, dataclasses, functools, itertools, operator, statistics, scipy)
    },
    "np": np,
    "pd": pd,
    "special": special,
    "sp": scipy.sparse,
    "W": scipy.sparse.csr_matrix(np.eye(6, k=4) + 2 * np.eye(6, k=-1) - np.eye(6, k=1)),
    "sl": scipy.linalg,
    "si": scipy.interpolate,
    "D": np.random.default_rng(6).normal(size=(4, 6)),
    "X": X,
    "IDS": np.array([3, 0, 3, -1, 2]),
    "Box": dataclasses.make_dataclass("Box", ["low", "high"]),
}
NAMESPACE["C"] = NAMESPACE["D"] + 1j * NAMESPACE["D"][::-1]
COMPLEX_VARIABLES = ["z, u, a = v + 1j * w, x[12:18] - 1j * x[18:], s + 1j * m[:, 2:]"]
PREAMBLE = """
def function(x):
    v, w, m, t = x[:6], x[6:12], x.reshape(4, 6), x.reshape(2, 3, 4)
    s = m[:, :4] + 2 * np.eye(4)
    p = m.T @ m + np.eye(6)
"""


def lines_of(name):
    return (Path(__file__).parent / "library" / name).read_text().splitlines()


def function_of(example, folder, more=()):
    """The example follows the preamble. Statements before its last `;` run first."""
    *statements, result = example.split("; ")
    path = folder / f"example_{len(list(folder.iterdir()))}.py"
    path.write_text(PREAMBLE + "".join(f"    {line}\n" for line in (*more, *statements, f"return {result}")))
    namespace = dict(NAMESPACE)
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    return namespace["function"]
