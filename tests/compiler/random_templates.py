"""What random programs are made of.

In a template, F is a float, I an integer and B a condition. V, K and Q are vectors of those, of length n,
and M is a 3 by n matrix of floats. Each theme explains its own letters. A letter with a digit, as in F1,
stands for the same expression throughout its template.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

DIM = 5
HEADER = """
import math
from types import SimpleNamespace
import numpy as np
from scipy import integrate, sparse, special, stats
from scipy.spatial.transform import Rotation

def clipped(t, top=0.8):
    if t > top:
        return top
    return t * t if t < -0.3 else t

def nudge(target, by):
    target *= 0.5
    target[:1] += np.sin(by)
    return np.cos(by)

def halvings(t):
    count = 0
    while abs(t) > 0.11 and count < 9:
        t, count = t / 2, count + 1
    return t, count

def logistic(t):
    return special.expit(np.clip(t, -700, 700))

def checked(t):
    assert t < 1.9, "too large"
    if t < -0.83:
        raise KeyError("too small")
    return t

def log_or(t, instead):
    try:
        return math.log(t)
    except ValueError:
        return instead

def prior(t, low, high, instead):
    if low < t <= high:
        return -0.1 * np.tanh(t)
    return instead

def relaxing(t, y, rate):
    return [rate * y[1], -y[0]]

def remember(t):
    global memory
    memory = t

def recall():
    return memory

def function(x, d):
"""
LENGTHS = [3, 9, 70, 20, 1, 5, 0, 130]

# How each variable starts, and what it adds to the result. A program has only those that it names.
VARIABLES = {
    "data": ("np.cos(np.arange(n) * 1.7)", None),
    "ids": ("np.arange(n) * 3 % max(n - 1, 1)", None),
    "group": ("(np.arange(n) * 7 % 11 % 3).astype(np.int32)", None),
    "hits": ("np.arange(n) % 5 < 2", None),
    "design": ("np.asfortranarray(np.sin(np.outer(np.arange(n), [1, 2.3, 0.4])))", None),
    "tied": ("np.round(data, 1)", None),
    "dates": ("2459000.5 + np.round(64 * data) / 64", None),
    "errors": ("1.3 + np.sin(np.arange(n))", None),
    "wide": ("np.column_stack([np.sin(np.outer(data, np.arange(1, 7))), np.eye(3)[np.arange(n) % 3]])", None),
    "frame": ("d['frame']", None),
    "copied": ("d['frame'].copy()", None),
    "a": ("x[0]", "a"),
    "b": ("x[1] * 2", "0.7 * b"),
    "c": ("0", "-c"),
    "lp": ("0.0", "lp"),
    "k": ("2", "0.1 * k"),
    "m": ("int(3 * np.tanh(x[4]))", "0.3 * m"),
    "flag": ("x[0] < x[1]", "0.2 * flag"),
    "u": ("data * x[2] + x[0]", "u @ data"),
    "v": ("np.sin(x[3] + np.arange(n))", "np.sum(v * v)"),
    "w": ("np.zeros(n)", "np.sum(np.sin(w + data))"),
    "counts": ("np.arange(n) % 4", "counts @ data"),
    "mask": ("data > x[1]", "np.sum(data * mask)"),
    "grid": ("np.outer(x[:3], data)", "np.sum(grid * data * np.array([[1], [2], [-4]]))"),
    "items": ("[x[1], 0.25]", "sum(items)"),
    "rows": ("[data * x[1]]", "np.sum(rows[-1] * data)"),
    "state": ("{'p': x[2], 'q': np.ones(n)}", "state['p'] + state['q'] @ data"),
    "series": ("d['frame'].x * x[1]", "np.sum(np.sin(series))"),
    "z": ("x[0] - 0.5j", "z.real - 0.4 * z.imag"),
    "waves": ("np.exp(2j * data)", "np.real(waves @ (data + 1j))"),
    "box": ("SimpleNamespace(p=1.5, q=data * x[3])", "box.p + box.q @ data"),
}

LEAVES = {
    "F": ["a", "b", "c", "x[1]", "x[-1]", "x[2]", "0.5", "2", "-1.25", "items[-1]", "state['p']", "box.p"],
    "I": ["k", "m", "1", "-1", "3", "0", "n", "len(items)"],
    "B": ["(a > 0.13)", "(x[2] < x[3])", "(m < 0)", "(n > 4)", "flag"],
    "V": [
        "u",
        "v",
        "w",
        "u",
        "v",
        "w",
        "data",
        "data",
        "grid[1]",
        "v[::-1]",
        "state['q']",
        "box.q",
        "rows[-1]",
    ],
    "K": ["ids", "group", "counts"],
    "Q": ["hits", "mask", "(u > 0.21)", "(data < 0.4)"],
    "M": ["grid", "grid", "grid[::-1]", "design.T"],
}
BRANCHES = {
    "F": [
        "(F + F)",
        "(F * F)",
        "np.log1p(F**2)",
        "np.expm1(-abs(F))",
        "np.log(special.expit(np.clip(F, -700, 700)))",
        "(1 / (1 + np.exp(np.clip(F, -700, 700))))",
        "np.log(2 * np.exp(np.clip(F, -700, 700)))",
        "(F - F)",
        "np.tanh(F * F)",
        "(F / (2 + np.cos(F)))",
        "np.sin(F)",
        "(F if B else F)",
        "max(F, F)",
        "min(0.7, np.sqrt(F - 0.017))",
        "abs(F)",
        "(F % 0.77)",
        "np.clip(F, -0.6, 0.9)",
        "np.logaddexp(F, F)",
        "np.logaddexp(F, -np.inf)",
        "np.log(1 + np.exp(np.tanh(F)))",
        "(1.3 ** np.sin(F))",
        "(np.cos(F) ** (I % 4))",
        "(np.tanh(F) * 1e300 * 1e-300)",
        "np.arctan(1e200 * (F - 0.017))",
        "(I * 0.3)",
        "(I / 4)",
        "(B * F)",
        "np.sum(V)",
        "np.tanh(V @ V)",
        "np.max(V, initial=-2)",
        "np.min(V)",
        "V[I % max(n, 1)]",
        "V[I]",
        "M[I % 3, -1]",
        "x[I % 5]",
        "(F, F, 0.3)[I % 3]",
        "np.sum(V[:I])",
        "np.sum(V[I::2])",
        "np.sum(V[I:I:-1])",
        "np.sum(V[Q])",
        "np.sum(V[Q] * V[:1].sum())",
        "np.sum(np.diff(V) ** 2)",
        "np.sum((data - F * ids - F) ** 2) / 99_999",
        "np.sum((data - design @ x[1:4] - x[group]) ** 2 / (1.2 + np.sin(F))) / 99",
        "np.sum(np.where(Q, (data - F) ** 2, F * group)) / 99",
        "np.sum(hits * x[group] - np.logaddexp(0, x[group] + F)) / 99",
        "np.sum(np.log(1.5 + np.tanh(V)))",
        "np.sum(np.log1p(V * V) * F) / 9",
        "np.sum(M * M) / 99",
        "np.tanh(np.trace(M @ M.T))",
        "np.sum(np.concatenate([V, x[:2], V])[I:])",
        "sum(np.sin(t * F) for t in V)",
        "sum(t * s for t, s in zip(V, V) if t > 0.19) / 9",
        "math.sqrt(1 + np.tanh(F) ** 2)",
        "np.prod(np.cos(V))",
        "items[I % len(items)]",
        "clipped(F)",
        "clipped(F, top=F)",
        "halvings(F)[0]",
        "(lambda t: np.sin(t + a))(F)",
    ],
    "I": [
        "(I + I)",
        "(I - I)",
        "(I * I % 7)",
        "(I // 2)",
        "(I // -3)",
        "(I % 3)",
        "(I % -4)",
        "(7 // int(I))",
        "((int(I) + 3_000_000_000) * 1000 % 13)",
        "(I & 5)",
        "(I >> 1)",
        "min(I, I)",
        "max(I, I)",
        "abs(I)",
        "(I if B else I)",
        "np.sum(Q)",
        "np.max(K, initial=0)",
        "K[I]",
        "len(V[Q])",
        "int(B)",
        "math.floor(2.5 * np.sin(F) + 0.013)",
        "halvings(F)[1]",
    ],
    "B": [
        "(F > F + 0.031)",
        "(I < I)",
        "(I >= I)",
        "(I == I)",
        "(I in (0, 3))",
        "(B and B)",
        "(B or B)",
        "(B != B)",
        "(not B)",
        "(-0.41 < F < 0.59)",
        "(np.log(F + 0.017) < -0.3)",
        "np.any(Q)",
        "np.all(Q)",
        "any(t > 0.83 for t in V)",
    ],
    "V": [
        "(V + V)",
        "(V - F)",
        "np.tanh(V * V)",
        "(V * np.cos(F))",
        "(V / (1.5 + np.sin(V)))",
        "np.where(Q, V, F)",
        "np.where(v > 0.01, np.sqrt(v), V)",
        "np.cumsum(V)",
        "V[ids]",
        "V[K % max(n, 1)]",
        "x[K % 5]",
        "V[::-1]",
        "V[:]",
        "V.copy()",
        "np.roll(V, I)",
        "M.sum(axis=0)",
        "M.max(axis=0)",
        "M[I % 3]",
        "M.T[:, I % 3]",
        "M[K % 3, ids]",
        "M.reshape(n, 3)[:, 1]",
        "M.ravel()[n : 2 * n]",
        "(x[:3] @ M)",
        "special.expit(V)",
        "np.maximum(V, F)",
        "(V if B else V)",
        "np.sort(V)",
        "special.logsumexp(M, axis=0)",
        "np.array([np.sin(t + F) for t in V])",
        "np.full(n, F * 1.0)",
        "np.exp(np.sin(V))",
        "(K * F / 9)",
        "(Q * V)",
    ],
    "K": [
        "(K + I)",
        "(K * K % 5)",
        "(K // 2)",
        "K[::-1]",
        "np.where(Q, K, I)",
        "np.cumsum(Q)",
        "Q.astype(int)",
    ],
    "Q": ["(V > F + 0.031)", "(Q & Q)", "(Q | Q)", "(~Q)", "(K == I)", "(K < K)", "Q[::-1]"],
    "M": [
        "(M + V)",
        "np.sin(M * F)",
        "np.stack([V, V, V])",
        "(x[2:, None] * V)",
        "M.T.copy().T",
        "M[[2, 0, 0]]",
        "M[:, ids]",
        "np.where(Q, M, x[:3, None])",
        "np.cumsum(M, axis=1)",
        "np.cumsum(M, axis=0)",
    ],
}
SIMPLE = [
    "a = np.tanh(F)",
    "b = np.sin(F)",
    "b = I",
    "c += np.sin(F)",
    "c += np.sin(F)",
    "c -= np.cos(F) ** 2",
    "c += np.log(2 + np.sin(F))",
    "c = 0.5 * c + np.cos(F)",
    "c = max(c, np.sin(F))",
    "b *= np.cos(F)",
    "k = I % 11",
    "m += 1",
    "flag = B",
    "a, b = b, a",
    "a, k = halvings(F)",
    "u = np.sin(V)",
    "v = np.tanh(V)",
    "u, v = v, u",
    "w = v",
    "v = u[::-1]",
    "u = grid[2]",
    "w += np.sin(V)",
    "w -= np.cos(F)",
    "u *= np.cos(V)",
    "v[:] = np.sin(V)",
    "v[:] = v[::-1]",
    "w[I] = np.sin(F)",
    "w[I % max(n, 1)] = np.sin(F)",
    "u[I % max(n, 1)] += np.sin(F)",
    "v[I % max(n, 1)] *= np.cos(F)",
    "u[0], u[-1] = u[-1], np.sin(F)",
    "v[1:] += v[:-1] / 9",
    "u[:-1] = u[1:]",
    "w[:I] = np.cos(F)",
    "w[ids] += np.sin(V)",
    "w[K % max(n, 1)] = np.sin(V)",
    "np.add.at(u, ids, np.sin(V))",
    "np.sin(V, out=w)",
    "v[Q] = np.sin(F)",
    "u[Q] *= np.cos(F)",
    "w[mask] = np.sin(V)[mask]",
    "c += nudge(w, F)",
    "v[0] += nudge(v, F)",
    "counts[I % max(n, 1)] += 1",
    "counts[Q] = I % 9",
    "counts = K % 7",
    "mask = Q & Q",
    "mask[I % max(n, 1)] = B",
    "grid[I % 3] = np.sin(V)",
    "grid[I % 3, I % max(n, 1)] = np.sin(F)",
    "grid = np.tanh(M)",
    "grid[:, ::2] *= np.cos(F)",
    "grid.T[:, 1] -= np.sin(V)",
    "grid[:, Q] = np.sin(F)",
    "x[I % 5] = np.sin(F)",
    "items.append(np.sin(F))",
    "items[0] = np.sin(F)",
    "items[I % 2] += np.sin(F)",
    "rows.append(np.sin(V))",
    "state['p'] += np.sin(F)",
    "state['q'] = np.cos(V)",
    "state['q'][:2] -= np.sin(F)",
    "box.p = np.cos(F)",
    "box.q *= np.cos(V)",
]
# Inside a loop over the rows, where # is the loop's number.
BY_ROW = [
    "c += np.sin(F) * data[i#]",
    "c -= (data[i#] - a - b * design[i#, 1]) ** 2 / 99",
    "c += np.log(1.1 + np.sin(x[group[i#]] + F))",
    "w[i#] = np.sin(F)",
    "w[i#] = 0.5 * w[i# - 1] + np.sin(F)",
    "u[ids[i#]] += np.sin(F)",
    "grid[:, i#] *= np.cos(F)",
    "a = np.tanh(a * data[i#] + np.exp(np.sin(b * i#)))",
]
COMPOUND = [
    "if B:",
    "if B:",
    "if B:",
    "for i# in range(n):",
    "for i# in range(n):",
    "for i# in range(I % 4, 7):",
    "for i# in range(I % 6):",
    "for i# in range(3):",
    "for i# in range(n - 1, 0, -2):",
    "for i#, t# in enumerate(V):",
    "for i#, t# in zip(K[:9], V):",
    "for t# in V[Q][:7]:",
    "for t# in (F, F):",
    "j# = 0\nwhile j# < 6 and B:\n    j# += 1",
    "j# = 0\nwhile True:\n    j# += 1\n    if j# > 4 or B:\n        break",
]
EXITS = ["return a * np.sin(F)", "raise LookupError('stop')", "return -np.inf"]
WALLS = [
    "x[I % 5] < -0.93",
    "not -1.9 < F < 1.7",
    "np.any(x[1:3] > 1.3)",
    "abs(2 * x[3] - 0.1) > 2.9 or B and B",
]


class Theme(NamedTuple):
    """What a share of the programs draws on, beside the tables above."""

    statements: list[str]
    lengths: list[int] = LENGTHS
    leaves: dict[str, list[str]] = {}  # noqa: RUF012
    branches: dict[str, list[str]] = {}  # noqa: RUF012


# G is a column of data, P a simple function of one parameter, U a predictor and Y a function's name.
SUMS = Theme(
    lengths=[40, 70, 130, 200],
    leaves={
        "Y": [
            "",
            "",
            "np.sin",
            "np.tanh",
            "np.arctan",
            "logistic",
            "special.erf",
            "np.square",
            "np.cbrt",
        ],
        "G": ["data", "tied", "errors", "design[:, 1]", "hits", "group"],
        "P": ["x[0]", "x[1]", "x[2]", "x[3]", "x[4]", "np.exp(np.minimum(x[4], 99))", "(x[1] / 3)"],
        "U": [
            "P * G",
            "x[group]",
            "design @ x[1:4]",
            "P * (dates - (2459000 + P))",
            "wide @ np.r_[x, x[:4]]",
        ],
    },
    branches={"U": ["U + U", "P + U", "(U) * G", "U - P * x[group]"]},
    statements=[
        "c -= np.sum((G - (U)) ** 2) / (1 + P**2)",
        "c -= np.sum(((data - (U)) / errors) ** 2 + P * G)",
        "c += np.sum(stats.norm.logpdf(tied, U, 0.1 + abs(P)))",
        "c -= np.sum(np.where(hits, (dates - 2459000 - (U)) ** 2, P))",
        "c -= np.sum((dates - (2459000 + P) - (U)) ** 2)",
        "c += np.sum(hits * (U1) - np.logaddexp(0, U1))",
        "c += np.sum(np.logaddexp(x[group], P) * hits - np.cos(x[group]))",
        "c += np.sum(np.tanh(x[group] + P * data))",
        "c += np.sum(np.tanh(wide @ np.r_[x, x[:4]]))",
        "c -= (P1**2 + 1) / 2 * np.sum(np.log1p(data**2 / (P1**2 + 1e-3)))",
        "c += np.sum(np.log1p(-np.tanh(P1 * G) / 1.01)) / (abs(P1) + 1e-200)",
        "c += np.sum(np.logaddexp(0, G - abs(P1))) * np.exp(np.minimum(abs(P1), 600))",
        "c += np.sum(np.log(errors + (U) ** 2) * P)",
        "c += np.sum(np.log(errors[data > P1]) / np.sum(data > P1))",
        "c += np.sum(np.exp(-abs(G / (abs(P) + 1e-315))))",
        "c += np.sum(np.abs(P1 * tied - P1 * tied[1]) ** 0.1)",
        "c += np.sum(P1 + P2 * tied >= P1 + P2 * tied[2]) * np.tanh(P)",
        "c += np.sum(np.sqrt(np.abs(np.exp(np.sin(P1) * tied) - np.exp(np.sin(P1) * tied[3]))))",
        "c += np.sum(np.abs(Y1(P1 * tied[:12])[:, None] - Y1(P1 * tied[:12])) ** 0.1)",
        "c += np.sum(Y1(P1 + tied / 3) <= Y1(P1 + tied[5] / 3))",
        "e = Y(tied * P - P)\nc += np.sum(np.sqrt(np.max(e) - e)) + np.sum(e == e[4])",
        "for t in tied:\n    if Y1(P1 * t + 0.3) > Y1(P1 * tied[2] + 0.3):\n        c += np.sin(P)",
        "c += np.sum(np.sqrt(P1**2 - (P1 * tied) ** 2)) + np.sum(np.abs(P1 * tied / (P1 + 0.0)) < 1)",
        "c += np.sum(np.sin(wide @ np.r_[x, x[:4]]) * P)",
        "c += np.log(np.prod(1 + np.tanh(U) / 2)) + special.logsumexp(U)",
        "c += np.sum(np.log(np.exp(np.clip(U, -300, 300)) + np.exp(np.clip(P * G, -300, 300))))",
        "c += np.sum(np.arccos(np.sin(P * G))) + np.sum(np.floor(10 ** np.clip(P + group, -3, 3)))",
        "for t in data:\n    b = 0.5 * b + np.tanh(P * t)\n    c += np.log(1.1 + np.sin(b))",
        "for t, j in zip(errors, group):\n    c += np.sin(x[j] * np.log(t)) - (t - P) ** 2",
    ],
)
# S is a cell near time t of one of two series, N the next value, and R the times.
RECURRENCES = Theme(
    lengths=[9, 40, 70],
    leaves={
        "P": SUMS.leaves["P"],
        "S": [f"past[t{lag}, {k}]" for lag in ("", " - 1", " - 1", " - 2", " + 1") for k in (0, 1)],
        "N": [
            "np.sin(S * P) + data[t]",
            "0.5 * S - 0.3 * S + np.tanh(P)",
            "np.sqrt(0.4 * S**2 + errors[t] + np.tanh(P) / 9)",
            "np.sqrt(0.4 * S**2 + data[t] + P)",
        ],
        "R": ["range(2, len(data) - 1)", "range(len(data) - 2, 1, -1)", "range(2, len(data) - 1, 2)"],
    },
    statements=[
        f"past = np.outer(data, np.tanh(x[:2]))\nfor t in R:\n    {body}\nc += np.sum(np.sin(past))"
        for body in (
            "past[t, 0] = N",
            "past[t, 0] = N\n    past[t, 1] = N",
            "S = N\n    S = N",
            "past[t, 1] = N\n    if data[t] > P:\n        break\n    past[t, 0] = N",
            "past[t, 0] = N\n    if hits[t]:\n        S = N",
            "past[t, 0] = np.sqrt(np.tanh(P) ** 2 * past[t - 1, 0] ** 2 + (data[t] - P) ** 2)",
            "b = 0.5 * b + np.tanh(P * data[t])\n    past[t, 1] = np.sin(b) * np.tanh(b)",
        )
    ],
)
# Z is a way to say log(0), C a limit, P a function of one parameter and X a condition that makes a wall.
_LIMITS = ["0", "1", "-1", "0.5", "-1.5", "2", "1e-9", "40"]
BOUNDED = Theme(
    lengths=[3, 9, 20],
    leaves={
        "Z": ["-np.inf", "-np.inf", "-1e30", "-1e20", "-1e300"],
        "C": _LIMITS,
        "P": [f"x[{k}]" for k in range(DIM)],
        "X": [
            "P < C",
            "P > C",
            "P <= C",
            "not -2 < P < 1 + C",
            "np.any(x[1:3] > 1 + C)",
            "np.min(x) < C - 2",
        ],
    },
    branches={
        "P": [
            *("(P + C)", "(C - P)", "(3 * P)", "(P / -7)", "(P + 1e17 - 1e17)", "abs(P)", "np.exp(P)"),
            *("np.log(P)", "np.sqrt(P)", "10.0**P", "min(P, P)", "np.maximum(P, C)", "(P * P)", "np.tanh(P)"),
        ],
        "X": ["(X or X)", "(X and X)", "(X or B)", "not (X)"],
    },
    statements=[
        *["if X:\n    return Z", "lp += Z if X else 0.0", "lp += prior(P, -2, 1 + C, Z)"] * 2,
        "lp += np.sum(np.where(x < C - 2, Z, 0.0))",
        "for j in range(5):\n    if x[j] > 1.5 + data[j % n]:\n        lp += Z",
        "for t in data:\n    if P < t - 2:\n        return Z",
        "lp += np.log(0.0 if X else 1.0)",
        "lp += stats.uniform.logpdf(P, -2, 3 + C) + stats.expon.logpdf(P + 2)",
        "lp += log_or(P + 1.5, Z)",
        "lp -= 0.5 * np.sum((data - P) ** 2)",
        "lp -= np.sum((data - P) ** 2) / np.exp(2 * P1) + n * P1",
        "lp += np.sum(group * P1 * data - np.exp(np.minimum(P1 * data, 99)))",
        "if not np.isfinite(lp):\n    return -np.inf",
        # Each of these may undo a wall.
        "lp = np.logaddexp(lp, np.sin(F))",
        "lp = max(lp, -7.0)",
        "lp -= Z if X else 0.0",
        "lp -= special.logsumexp(np.array([lp, Z if X else 0.0]))",
        "lp -= np.maximum(np.log(np.maximum(P, 0)), -1e30)",
        "lp = lp * 1e-15 * np.tanh(P) ** 2",
        "for j in range(120):\n    lp = lp / 2 - np.sin(P) ** 2",
        "if X:\n    lp = np.sin(F)",
        "if X:\n    return np.sin(F)",
    ],
)
# H is a float that may raise. E names errors, always with those that compiled code would not raise alone.
HANDLERS = Theme(
    lengths=[3, 9, 20, 0],
    leaves={
        "H": [
            *("math.log(F)", "math.sqrt(F)", "math.acos(F)", "checked(F)", "V[I + 2]", "(7 // int(I))"),
            *("(1 / float(I))", "np.tanh(math.exp(400 * F))", "log_or(F, F)", "items[I]"),
            "np.linalg.cholesky(np.eye(2) + np.tanh(F) * np.array([[0, 1.7], [1.7, 0]]))[1, 1]",
        ],
        "E": ["Exception", "(ValueError, ArithmeticError)", "(ValueError, ArithmeticError, LookupError)"],
        "Z": ["-np.inf", "-1e30"],
    },
    branches={"H": ["(H + H)", "(H if B else F)", "max(H, F)", "sum(H * t for t in (0.5, b))"]},
    statements=[
        "try:\n    c += np.sin(H)\nexcept E:\n    A",
        "try:\n    A\n    b = np.sin(H)\n    A\nexcept E:\n    A\nelse:\n    A",
        "try:\n    b = np.sin(H)\nexcept IndexError:\n    A\nexcept E:\n    return np.sin(F)",
        "try:\n    b = np.sin(H)\nexcept E:\n    return Z",
        "try:\n    lp = np.sin(H)\nexcept E:\n    lp = Z\nlp = np.logaddexp(lp, np.sin(F)) if B else lp",
        "try:\n    if B:\n        raise ValueError\n    A\nexcept ValueError:\n    pass",
        "for t in V:\n    try:\n        c += t * np.sin(H) + math.sqrt(t)\n"
        "    except E:\n        continue\n    A",
        "try:\n    for t in V:\n        A\n        c += math.log(t + 0.517)\nexcept ValueError:\n    A",
        "try:\n    try:\n        b = np.sin(H)\n    except (KeyError, ValueError):\n        b = np.sin(H)\n"
        "except E:\n    A",
        "try:\n    try:\n        b = np.sin(H)\n    except E:\n        raise KeyError from None\n"
        "except KeyError:\n    A",
        "try:\n    b = np.sin(H)\nexcept E:\n    A\nelse:\n    A\nfinally:\n    A",
        "try:\n    try:\n        A\n        b = np.sin(H)\n    finally:\n        A\nexcept E:\n    A",
        "for t in V:\n    try:\n        if B:\n            break\n        c += t * np.sin(H)\n"
        "    except E:\n        continue\n    finally:\n        A",
        "try:\n    try:\n        b = np.sin(H)\n    except Exception:\n        A\n        if B:\n"
        "            raise\nexcept ArithmeticError:\n    A\nexcept E:\n    A",
    ],
)
# S is a column, D a frame of the columns x and y, and L a list. See `users_data`.
TABLES = Theme(
    lengths=[5, 9, 40],
    leaves={
        "S": [
            "frame.x",
            "frame['y']",
            "frame.y",
            "frame.t",
            "(frame.y - x[0])",
            "(x[1] * frame.x)",
            "series",
        ],
        "D": ["frame[['x', 'y']]", "(frame[['x', 'y']] - x[:2])", "(frame[['x', 'y']] * x[2])"],
        "L": ["d['first']", "d['second']", "[x[0], 0.5]", "list(x[:2])"],
    },
    branches={
        "S": [
            *(
                "(S + S)",
                "(S * np.sin(F))",
                "(S - (S).mean())",
                "np.tanh(S)",
                "((S > (S).mean() + 0.017) * S)",
                "(S).abs()",
            ),
            *(
                "(S).fillna(0)",
                "(S).cumsum()",
                "(S).diff()",
                "(S).shift(1)",
                "(S * data)",
                "D.sum(axis=1)",
                "(S**2)",
            ),
            *("D.mean(axis=1)", "(S).clip(-0.5, 0.7)", "(S).where(frame.t > 1, 0.3)", "frame.x.rank()"),
            *("frame.groupby('g').y.transform('mean')", "frame.g.map(d['counts'])", "frame.x.sort_values()"),
            *("(S).mask(S > 0.21)", "(S).where(S < 0.31, S)", "(S).sub(S)", "(S).rsub(F)", "(S).shift(-2)"),
            *(
                "((S).isna() * F)",
                "((S).between(-0.33, 0.57) * S)",
                "np.cos(S).cumprod()",
                "(S).apply(np.sin)",
            ),
            *(
                "np.maximum(S, S)",
                "D.x",
                "D['y']",
                "D.max(axis=1)",
                "D.var(axis=1)",
                "(D @ x[:2])",
                "(data - S)",
            ),
            *("(S).map(lambda t: t * a)", "(S if B else S)", "(S).copy()", "special.expit(S)", "(S).diff(2)"),
        ],
        "D": [
            "(D + D)",
            "np.sin(D)",
            "(D - D.mean())",
            "(D**2)",
            "(D * F)",
            "D.fillna(0)",
            "D.cumsum()",
            "D.diff()",
            "D.sub(S, axis=0)",
            "(D / D.abs().max())",
            "D.T.T",
            "D.shift()",
        ],
        "L": ["(L + L)", "(L * 2)", "(2 * L)", "L[::-1]", "[np.sin(t * F) for t in L]"],
    },
    statements=[
        *(f"c += np.sin((S).{name}())" for name in ("sum", "mean", "std", "var", "max", "min", "median")),
        *(f"c += np.sin(np.{name}(S))" for name in ("sum", "mean", "std", "var", "max", "nansum")),
        *(f"c += np.sum(np.sin((D).{name}()) * [1, 2])" for name in ("sum", "mean", "std", "max")),
        "c += np.sin((S).std(ddof=0)) + np.tanh((S).iloc[1])",
        "c += np.nansum(np.sin((S).to_numpy()) * data)",
        "c += np.nansum((D).values[:, 0] * data)",
        "c += np.sum(np.sin((S)[frame.t > 1]))",
        "c += np.sin(F * frame.x[2]) + d['counts'][1] * np.sin(F) + np.sin(F * frame.x.idxmax())",
        "c += np.sin((S).count() + (S).sem() + np.tanh(S).prod() + (S).sum(skipna=False))",
        "c += np.sum(np.sin((S).dropna())) + np.sum(np.sin((S).tail(3)))",
        "c += np.sin((S)[2] + (S).loc[0] + (S).sort_index().iloc[1])",
        "c += np.sin((S).fillna(F).idxmax() + (S).fillna(F).argmin())",
        "c += np.sin((S).fillna(0) @ data + np.dot((S).fillna(1), data) + sum((S).fillna(0)))",
        "c += np.nansum(np.where(S > 0.11, S, F)) + np.nansum(np.sin(stats.norm.logpdf(S, F)))",
        "c += np.sin(D.sum().sum() + D.mean()['y'] + D.loc[1, 'x'] + D.iloc[1, 0])",
        "for t in S:\n    c += 0.1 if np.isnan(t) else np.sin(t * F)",
        "series[frame.t > 2] = np.sin(F)",
        "series[1] = np.sin(F)",
        "series.iloc[1] += np.sin(F)",
        "series = np.sin(S)",
        "series += np.sin(S)",
        "copied['z'] = S\nc += np.sin(copied.z.mean()) + np.sum(np.sin(copied['z'] * data))",
        "for _, row in frame.iterrows():\n    c += np.sin(row['x'] * F)",
        "c += np.sum(np.sin(np.array(L) * F))",
        "c += np.sin(sum(L)) + len(L) * np.sin(F)",
    ],
)
# Scratch space outside the function, arrays that a branch rebinds, and the methods of lists.
WRITES = Theme(
    lengths=[3, 9, 20],
    statements=[
        "work = d['work']\nwork[:] = np.sin(V)\nA\nwork[I % n] *= np.cos(F)\nc += np.tanh(work @ V)",
        "work = d['work']\nwork *= 0\nfor t in (F, F):\n    work += np.nan_to_num(np.sin(t * V))\n"
        "u = np.tanh(work)",
        "for j in range(n):\n    d['half'][j, 0] = np.sin(F * j)\nc += np.tanh(d['half'].sum(axis=1) @ V)",
        "d['value'] = np.sin(F)\nif B:\n    d['value'] += np.cos(F)\nc += d['value']",
        "remember(np.sin(F))\nA\nc += recall() * np.cos(F)",
        "for j in range(7):\n    if B:\n        v = np.sin(v + F)\n    v *= np.cos(V)\n    c += np.sum(v)",
        "for j in range(n):\n    if j > 0:\n        w = np.tanh(w + V)\n    w[j] += np.sin(F)\n    A",
        "c += np.sin(F) * items.index(max(items)) + items.count(0.25) + len(set(K))",
        "items.insert(I, np.sin(F))\nc += items.pop(I % len(items))",
        "items.reverse()",
        "items.append(np.sin(F))\nitems.remove(min(items))",
        "parts = [[], [0.5]]\nfor t in V:\n    parts[int(B)].append(np.sin(t))\n"
        "c += np.sin(sum(parts[0]) - 2 * sum(parts[1]))",
    ],
)
# C is a complex number and W a vector of them. Adding 0.017j keeps clear of cuts that rounding could cross.
COMPLEX = Theme(
    lengths=[3, 9, 20, 29],
    leaves={
        "C": ["z", "z", "(F + 0.3j)", "complex(F, F)", "1j", "waves[I % n]"],
        "W": ["waves", "waves", "(V * 1j + V)", "np.exp(1j * data)", "waves[::-1]"],
    },
    branches={
        "C": [
            *("(C + C)", "(C * C)", "(F - C)", "(C / (2 + abs(C) + 1j))", "np.conj(C)", "(C if B else C)"),
            *("np.exp(1j * np.real(C))", "np.sqrt(C + 0.017j)", "np.log(C + 0.017j)", "np.tanh(C)"),
            *("np.sum(W)", "np.vdot(W, W)", "(W @ V)", "(C + 0.017j) ** (I % 3)", "sum(t * C for t in W)"),
        ],
        "W": [
            *(
                "(W + W)",
                "(W * C)",
                "(W * V)",
                "np.where(Q, W, F)",
                "np.cumsum(W)",
                "W[ids]",
                "np.roll(W, I)",
            ),
            *(
                "np.fft.fft(W)",
                "np.fft.ifft(V)",
                "(W / (1.5j + V))",
                "(W if B else W)",
                "W.conj()",
                "W.copy()",
            ),
        ],
    },
    statements=[
        "z = np.tanh(C)",
        "z += np.tanh(C)",
        "c += np.sin(abs(C)) + np.cos(np.imag(C))",
        "waves = np.tanh(W)",
        "waves *= np.exp(1j * V)",
        "waves[I % n] = np.tanh(C)",
        "waves[1:] += np.tanh(W)[:-1]",
        "waves.imag[Q] = np.sin(F)",
        "u = np.sin(np.fft.irfft(W, n))",
        "for t in W:\n    z = 0.5 * z + np.tanh(t * C)",
    ],
)
# Spectra, solvers and array classes. G is 3 by 3 and small; the diagonals added to it keep roots apart.
SOLVERS = Theme(
    lengths=[3, 9],
    leaves={"G": ["(0.2 * np.sin(np.outer(x[:3], (V)[:3]) + np.tri(3)))", "(0.2 * np.tanh(M)[:, :3])"]},
    statements=[
        "c += np.sin(np.sum(np.linalg.eigvals(G + np.diag([1, 3, 5])) ** 2).real * F)",
        "c += np.sum(np.abs(np.linalg.eigvals(G + [[0, 2, 0], [-2, 0, 0], [0, 0, 3]]) - 1j))",
        "roots, axes = np.linalg.eig(G + np.diag([1, 3, 5]))\n"
        "c += np.real(axes @ np.diag(np.sin(roots)) @ np.linalg.inv(axes))[I % 3, 1]",
        "left, sizes, right = np.linalg.svd(G + np.diag([1, 3, 5]))\n"
        "c += (left * np.sin(sizes) @ right)[0, I % 3]",
        "c += np.linalg.svd(np.tanh(M) + 9 * np.eye(3, n) * [[1], [2], [3]], compute_uv=False)[I % 3]",
        "chain = sparse.diags([np.sin(V)[1:], 3 + np.sin(V), np.cos(F)], [-1, 0, 1], format='csc')\n"
        "u = sparse.linalg.spsolve(chain, np.sin(V))",
        "chain = sparse.csc_array((np.sin(V), (ids, np.arange(n))), (n, n)) + 12 * sparse.eye_array(n)\n"
        "c += sparse.linalg.splu(chain.tocsc()).solve(data) @ np.sin(V)",
        "stepper = integrate.ode(relaxing).set_integrator('dop853', rtol=1e-14, atol=1e-14)\n"
        "stepper.set_initial_value(np.nan_to_num([np.sin(F), 1.0]), 0.0)\n"
        "stepper.set_f_params(np.nan_to_num(np.cos(F)))\n"
        "for end in 0.05, 0.1:\n    c += stepper.integrate(end)[I % 2]",
        "step = np.matrix(G) + 2 * np.eye(3)\nc += (step.I * np.matrix(G).T * step).A[I % 3, 1]",
        "c += np.ma.array(np.sin(V), mask=np.arange(n) % 3 == 1).mean() * np.cos(F)",
        "c += (np.ma.masked_where(np.arange(n) == 0, np.cos(V)) * data).filled(0.5) @ np.sin(V)",
        "c += Rotation.from_euler('zyx', np.sin(V)[:3]).inv().apply(G)[I % 3, 1]",
        "c += (Rotation.from_rotvec(G[0] + 1) * Rotation.from_rotvec(G[1] - 1)).as_matrix()[0, I % 3]",
        "c += sorted([np.sin(F), 2 + np.cos(F), -5.0], key=lambda t: -abs(t - 2))[I % 3]",
    ],
)
THEMES = [Theme([])] * 3 + [WRITES, COMPLEX, RECURRENCES] + [SUMS, BOUNDED, HANDLERS, TABLES] * 2


def users_data(n):
    """Rows whose labels are not their positions, with a missing value, and lists that would add as arrays."""
    k = np.arange(n)
    columns = {
        "t": k * 3 % 7,
        "g": k % 3,
        "x": np.cos(k * 1.3),
        "y": np.where(k == 3, np.nan, np.sin(k * 0.7)),
    }
    return {
        "frame": pd.DataFrame(columns, index=np.roll(k, 2)[::-1]),
        "counts": pd.Series([9, 4, 1], index=[1, 2, 0]),
        "work": np.ones(n),
        "half": np.ones((n, 2)),
        "first": [1.0, 2.0],
        "second": [0.3, -0.4],
    }
