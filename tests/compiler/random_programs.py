"""Writes random programs in the compiled subset, from any source of random choices."""

DIM = 5
PRELUDE = """
import math
import numpy as np
from scipy import special

def function(x):
    n = {n}
    data = np.cos(np.arange(n) * 1.7)
    ids = np.arange(n) * 3 % max(n - 1, 1)
    a, b, c, k, m = x[0], x[1] * 2, 0, 2, int(3 * np.tanh(x[4]))
    u, v, w = data * x[2] + x[0], np.sin(x[3] + np.arange(n)), np.zeros(n)
    grid, items = np.outer(x[:3], data), [x[1]]
"""
ENDING = (
    "    return a + 0.7 * b - c + 0.1 * k + 0.3 * m + u @ data + np.sum(v * v) + np.sum(np.sin(w))"
    " + np.sum(grid * data) + sum(items)\n"
)

# In a template, F is a float, I an integer, B a condition, V a vector of length n and M a 3 by n matrix.
LEAVES = {
    "F": ["a", "b", "c", "x[1]", "x[-1]", "0.5", "2", "-1.25", "items[-1]"],
    "I": ["k", "m", "1", "-1", "3", "n", "len(items)"],
    "B": ["(a > 0.13)", "(x[2] < x[3])", "(m < 0)", "(n > 4)"],
    "V": ["u", "v", "w", "data", "grid[1]", "v[::-1]"],
    "M": ["grid", "grid[::-1]"],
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
        "abs(F)",
        "np.logaddexp(F, F)",
        "(I * 0.3)",
        "(I / 4)",
        "np.sum(V)",
        "np.tanh(V @ V)",
        "np.max(V, initial=-2)",
        "V[I % max(n, 1)]",
        "V[I]",
        "M[I % 3, -1]",
        "x[I % 5]",
        "np.sum(V[:I])",
        "np.sum(V[I::2])",
        "np.sum(V[V > 0.21])",
        "np.sum((data - F * ids - F) ** 2) / 99",
        "np.sum(np.log(1.5 + np.tanh(V)))",
        "np.sum(M * M) / 99",
        "(B * F)",
        "sum(np.sin(t * F) for t in V)",
        "math.sqrt(1 + np.tanh(F) ** 2)",
        "np.prod(np.cos(V))",
        "items[I % len(items)]",
    ],
    "I": [
        "(I + I)",
        "(I - I)",
        "(I * I % 7)",
        "(I // 2)",
        "(I % 3)",
        "(7 // I)",
        "min(I, I)",
        "abs(I)",
        "(I if B else I)",
        "np.sum(V > 0.37)",
        "int(B)",
    ],
    "B": [
        "(F > F + 0.031)",
        "(I < I)",
        "(I == I)",
        "(B and B)",
        "(B or B)",
        "(not B)",
        "(-0.41 < F < 0.59)",
        "np.any(V > 0.83)",
    ],
    "V": [
        "(V + V)",
        "(V - F)",
        "np.tanh(V * V)",
        "(V * np.cos(F))",
        "np.where(V > 0.17, V, F)",
        "np.cumsum(V)",
        "V[ids]",
        "V[::-1]",
        "np.roll(V, I)",
        "M.sum(axis=0)",
        "M[I % 3]",
        "(x[:3] @ M)",
        "special.expit(V)",
        "np.maximum(V, F)",
        "(V if B else V)",
        "np.sort(V)",
        "special.logsumexp(M, axis=0)",
        "np.array([np.sin(t + F) for t in V])",
        "np.exp(np.sin(V))",
        "(ids * F / 9)",
    ],
    "M": [
        "(M + V)",
        "np.sin(M * F)",
        "np.stack([V, V, V])",
        "(x[2:, None] * V)",
        "M.T.copy().T",
        "np.cumsum(M, axis=1)",
    ],
}
SIMPLE = [
    "a = np.tanh(F)",
    "b = np.sin(F)",
    "c += np.sin(F)",
    "c -= np.cos(F) ** 2",
    "b *= np.cos(F)",
    "k = I % 11",
    "m += 1",
    "a, b = b, a",
    "u = np.sin(V)",
    "v = np.tanh(V)",
    "u, v = v, u",
    "w = v",
    "v = u[::-1]",
    "u = grid[2]",
    "w += np.sin(V)",
    "u *= np.cos(V)",
    "v[:] = np.sin(V)",
    "w[I] = np.sin(F)",
    "u[I % max(n, 1)] += np.sin(F)",
    "v[1:] += v[:-1] / 9",
    "w[:I] = np.cos(F)",
    "w[ids] += np.sin(V)",
    "np.add.at(u, ids, np.sin(V))",
    "v[v > 0.43] = np.sin(F)",
    "grid[I % 3] = np.sin(V)",
    "grid = np.tanh(M)",
    "grid[:, ::2] *= np.cos(F)",
    "x[I % 5] = np.sin(F)",
    "items.append(np.sin(F))",
    "items[0] = np.sin(F)",
]
COMPOUND = [
    "if B:",
    "if B:",
    "for i# in range(n):",
    "for i# in range(I % 4, 7):",
    "for i# in range(I % 6):",
    "for i# in range(n - 1, 0, -2):",
    "for i#, t# in enumerate(V.copy()):",
    "j# = 0\nwhile j# < 6 and B:\n    j# += 1",
]


class Writer:
    def __init__(self, random):
        self.random = random
        self.leaves = {kind: list(options) for kind, options in LEAVES.items()}

    def fill(self, template, depth):
        def expression(kind):
            if depth == 0 or self.random.random() < 0.35:
                return self.random.choice(self.leaves[kind])
            return self.fill(self.random.choice(BRANCHES[kind]), depth - 1)

        return "".join(expression(letter) if letter in LEAVES else letter for letter in template)

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.random.randint(1, 4 - min(depth, 2))):
            roll = self.random.random()
            if roll < 0.55 or depth == 3:
                lines.append(self.fill(self.random.choice(SIMPLE), 2))
            elif roll < 0.63:
                jumps = ["return a * np.sin(F)", "raise KeyError('stop')"] + [
                    "break",
                    "continue",
                ] * 2 * in_loop
                lines += [self.fill("if B and B:", 1), "    " + self.fill(self.random.choice(jumps), 1)]
            else:
                lines += self.compound(depth, in_loop)
        return lines

    def compound(self, depth, in_loop):
        header = self.fill(self.random.choice(COMPOUND), 1).replace("#", str(depth))
        outer = {kind: list(options) for kind, options in self.leaves.items()}
        self.leaves["I"] += [f"i{depth}", f"(i{depth} - 1)"] * 3 * (f"i{depth}" in header)
        self.leaves["F"] += [f"t{depth}"] * 4 * (f"t{depth}" in header) + [
            f"u[i{depth}]",
            f"data[i{depth}]",
        ] * 2 * ("range(n" in header)
        lines = header.split("\n") + [
            "    " + line for line in self.block(depth + 1, in_loop or not header.startswith("if"))
        ]
        self.leaves = outer
        if self.random.random() < (0.5 if header.startswith("if") else 0.1):
            lines += ["else:"] + ["    " + line for line in self.block(depth + 1, in_loop)]
        return lines


def random_program(random):
    prelude = PRELUDE.format(n=random.choice([3, 9, 70, 20, 1, 5, 0]))
    return prelude + "".join(f"    {line}\n" for line in Writer(random).block(0, in_loop=False)) + ENDING
