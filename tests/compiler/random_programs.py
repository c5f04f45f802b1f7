"""Writes random programs in the compiled subset, and chooses points at which to try them."""

import re
from typing import NamedTuple

import numpy as np
from compiler import random_templates as templates
from compiler.random_templates import BRANCHES, BY_ROW, COMPOUND, DIM, EXITS, LEAVES, SIMPLE, VARIABLES, WALLS

_LETTER = re.compile(r"(?<![\w.])([A-Z])(\d?)\b")
_SIZES = [0, 0, 1, 2, 1e-300, 1e-17, 1e-9, 40, 800, 1e9, 1e17, 1e100, 1e200]
_TIES = [0.13, 0.5, 1, 0.21, 0.1, np.cos(1.7)]  # with the templates' constants and data


class Case(NamedTuple):
    text: str
    length: int
    far_points: np.ndarray


class Writer:
    def __init__(self, random, theme, length):
        self.random, self.theme, self.length = random, theme, length
        self.headers = COMPOUND
        self.leaves = {kind: list(options) for kind, options in (LEAVES | theme.leaves).items()}
        self.branches = BRANCHES | theme.branches
        self.simple = SIMPLE

    def fill(self, template, depth):
        named = {}

        def expression(match):
            kind = match[1]
            if match[0] in named:
                return named[match[0]]
            if kind == "A":  # a statement
                return self.fill(self.random.choice(self.simple), 0)
            if depth == 0 or kind not in self.branches or self.random.random() < 0.5:
                text = self.fill(self.random.choice(self.leaves[kind]), max(depth - 1, 0))
            else:
                text = self.fill(self.random.choice(self.branches[kind]), depth - 1)
            if match[2]:
                named[match[0]] = text
            return text

        return _LETTER.sub(expression, template)

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.random.randint(1, 3 - min(depth, 1))):
            roll = self.random.random()
            if self.theme.statements and self.random.random() < 0.8:
                lines += self.fill(
                    self.random.choice(self.theme.statements), self.random.randint(1, 2)
                ).split("\n")
            elif roll < 0.55 or depth == 3:
                lines.append(self.fill(self.random.choice(self.simple), 2))
            elif roll < 0.62:
                jump = self.random.choice(EXITS + ["break", "continue"] * 3 * in_loop)
                lines += [self.fill("if B and B:", 1), "    " + self.fill(jump, 1)]
            elif roll < 0.65:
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
        if self.random.random() < (0.1 if is_loop else 0.4):
            lines += ["else:", *_indented(self.block(depth + 1, in_loop))]
        return lines


def _is_long(header):
    return "in range(n" in header or "enumerate" in header


def _indented(lines):
    return ["    " + line for line in lines]


def _far_points(random):
    """One size for all, a tie between all, and mixtures in which some parameters stay ordinary."""

    def far():
        return random.choice([-1, 1]) * random.choice(_SIZES) + 0.0

    def mixed(share, unusual):
        return [unusual() if random.random() < share else random.gauss(0, 1) for _ in range(DIM)]

    uniform = [[0.0] * DIM, [far()] * DIM, [random.choice(_TIES)] * DIM]
    return np.array([*uniform, *(mixed(share, far) for share in (0.3, 0.3, 0.6, 1))], float)


def random_case(random, themes):
    theme = random.choice(themes)
    length = random.choice(theme.lengths)
    body = Writer(random, theme, length).block(0, in_loop=False)
    named = {"data", "c", *re.findall(r"\w+", " ".join(body))}
    if not theme.statements:
        named.add("a")
    variables = {name: parts for name, parts in VARIABLES.items() if name in named}
    starts = [f"{name} = {start}" for name, (start, _) in variables.items()]
    result = " + ".join(term for _, term in variables.values() if term)
    lines = _indented([f"n = {length}", *starts, "", *body, f"return {result}"])
    return Case(templates.HEADER + "\n".join(lines) + "\n", length, _far_points(random))
