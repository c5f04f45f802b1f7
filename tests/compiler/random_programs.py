"""Writes random programs in the compiled subset, from any source of random choices."""

import re

DIM = 5
HEADER = """
import math
from types import SimpleNamespace
import numpy as np
from scipy import special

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

def function(x):
"""
LENGTHS = [3, 9, 70, 20, 1, 5, 0, 130]

# How each variable starts, and what it adds to the result. A program has only those that it names.
VARIABLES = {
    "data": ("np.cos(np.arange(n) * 1.7)", None),
    "ids": ("np.arange(n) * 3 % max(n - 1, 1)", None),
    "group": ("(np.arange(n) * 7 % 11 % 3).astype(np.int32)", None),
    "hits": ("np.arange(n) % 5 < 2", None),
    "design": ("np.asfortranarray(np.sin(np.outer(np.arange(n), [1, 2.3, 0.4])))", None),
    "a": ("x[0]", "a"),
    "b": ("x[1] * 2", "0.7 * b"),
    "c": ("0", "-c"),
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
    "box": ("SimpleNamespace(p=1.5, q=data * x[3])", "box.p + box.q @ data"),
}

# In a template, F is a float, I an integer and B a condition. V, K and Q are vectors of those, of
# length n, and M is a 3 by n matrix of floats.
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


class Writer:
    def __init__(self, random, length):
        self.random, self.length = random, length
        self.headers = COMPOUND
        self.leaves = {kind: list(options) for kind, options in LEAVES.items()}
        self.simple = SIMPLE

    def fill(self, template, depth):
        def expression(kind):
            if depth == 0 or self.random.random() < 0.4:
                return self.random.choice(self.leaves[kind])
            return self.fill(self.random.choice(BRANCHES[kind]), depth - 1)

        return "".join(expression(letter) if letter in LEAVES else letter for letter in template)

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.random.randint(1 + (depth == 0), 4 - min(depth, 2))):
            roll = self.random.random()
            if roll < 0.58 or depth == 3:
                lines.append(self.fill(self.random.choice(self.simple), 2))
            elif roll < 0.65:
                jump = self.random.choice(EXITS + ["break", "continue"] * 3 * in_loop)
                lines += [self.fill("if B and B:", 1), "    " + self.fill(jump, 1)]
            elif roll < 0.68:
                lines += [self.fill(f"if {self.random.choice(WALLS)}:", 0), "    return -np.inf"]
            else:
                lines += self.compound(depth, in_loop)
        return lines

    def compound(self, depth, in_loop):
        header = self.fill(self.random.choice(self.headers), 1).replace("#", str(depth))
        outer = {kind: list(options) for kind, options in self.leaves.items()}, self.simple, self.headers
        if self.length > 20 and _is_long(header):  # plain Python would take minutes over nests of them
            self.headers = [other for other in COMPOUND if not _is_long(other)]
        self.leaves["I"] += [f"i{depth}", f"(i{depth} - 1)"] * 3 * (f"i{depth}" in header)
        self.leaves["F"] += [f"t{depth}"] * 6 * (f"t{depth}" in header)
        if "in range(n" in header:
            self.leaves["F"] += [f"u[i{depth}]", f"data[i{depth}]"] * 3
            self.leaves["B"] += [f"hits[i{depth}]", f"(u[i{depth}] > 0.21)"] * 2
            self.simple = self.simple + [line.replace("#", str(depth)) for line in BY_ROW] * 12
        is_loop = not header.startswith("if")
        lines = header.split("\n") + _indented(self.block(depth + 1, in_loop or is_loop))
        self.leaves, self.simple, self.headers = outer
        if self.random.random() < (0.1 if is_loop else 0.5):
            lines += ["else:", *_indented(self.block(depth + 1, in_loop))]
        return lines


def _is_long(header):
    return "in range(n" in header or "enumerate" in header


def _indented(lines):
    return ["    " + line for line in lines]


def random_program(random):
    length = random.choice(LENGTHS)
    body = Writer(random, length).block(0, in_loop=False)
    named = {"data", "a", *re.findall(r"\w+", " ".join(body))}
    variables = {name: parts for name, parts in VARIABLES.items() if name in named}
    starts = [f"{name} = {start}" for name, (start, _) in variables.items()]
    result = " + ".join(term for _, term in variables.values() if term)
    return HEADER + "\n".join(_indented([f"n = {length}", *starts, "", *body, f"return {result}"])) + "\n"
