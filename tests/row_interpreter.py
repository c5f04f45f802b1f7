"""A slow reading of `~` lines, one row at a time, as JAGS would loop over them.

It shares only the parser with the model layer. It is told which data run along the rows, so it takes nothing
from a length. Within a row a value is a number, a small array, or a `Keyed` array with labels.
"""

import itertools
import math
import operator
import statistics
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from cobnut.model.languages.tilde import parse


class Keyed(NamedTuple):
    """An array whose leading axes have labels."""

    labels: tuple[list, ...]
    values: np.ndarray


class ByRow(list):
    """One number, label or vector for each row."""


def _bare(value):
    return value.values if isinstance(value, Keyed) else value


def _like(model, values):
    return Keyed(model.labels, values) if isinstance(model, Keyed) else values


def _is_missing(value):
    return isinstance(value, float) and math.isnan(value)


def _kernel(distance, height, rate, jitter):
    return _like(
        distance, height * np.exp(-rate * _bare(distance) ** 2) + jitter * np.eye(len(_bare(distance)))
    )


def _multi_normal(x, mean, matrix, sd=None):
    cov = matrix if sd is None else matrix * np.outer(sd, sd)
    return stats.multivariate_normal.logpdf(x, np.broadcast_to(mean, len(x)), cov)


def _lkj(matrix, eta):
    """Of order two, where (r + 1) / 2 has a beta distribution."""
    return stats.beta.logpdf((matrix[0, 1] + 1) / 2, eta, eta) - math.log(2)


def _ordered_logit(y, phi, cuts):
    below = [0, *(special.expit(cut - phi) for cut in cuts), 1]
    return math.log(below[int(y)] - below[int(y) - 1])


OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    ".*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "%*%": operator.matmul,
    "==": operator.eq,
    ">": operator.gt,
    "<=": operator.le,
}
SUMMARIES = {
    "sum": math.fsum,
    "mean": statistics.fmean,
    "median": statistics.median,
    "sd": statistics.stdev,
    "max": max,
    "min": min,
    "length": len,
}
FUNCTIONS = {
    "exp": np.exp,
    "abs": abs,
    "inv_logit": special.expit,
    "softmax": special.softmax,
    "c": lambda *parts: np.hstack(parts),
    "ifelse": lambda test, yes, no: yes if test else no,
    "dot_product": np.dot,
    "rowSums": math.fsum,
    "rowMeans": statistics.fmean,
    "ncol": len,
    "cov_GPL2": _kernel,
    "cholesky_decompose": lambda matrix: _like(matrix, np.linalg.cholesky(_bare(matrix))),
}
INVERSE_LINKS = {"": lambda value: value, "log": math.exp, "logit": special.expit}
DENSITIES = {
    "dnorm": stats.norm.logpdf,
    "dstudent": stats.t.logpdf,
    "dexp": lambda x, rate: stats.expon.logpdf(x, scale=1 / rate),
    "dbeta": stats.beta.logpdf,
    "dpois": stats.poisson.logpmf,
    "dbern": stats.bernoulli.logpmf,
    "dbinom": stats.binom.logpmf,
    "dordlogit": _ordered_logit,
    "dcategorical": lambda y, p: math.log(p[int(y) - 1]),
    "ddirichlet": stats.dirichlet.logpdf,
    "dlkjcorr": _lkj,
    "multi_normal": _multi_normal,
}


class Interpreter:
    """`values` has the data and the parameters. `categories` has the order of an outcome's values."""

    def __init__(self, text, values, n_rows, categories):
        self.lines, self.values, self.rows, self.categories = parse(text), values, range(n_rows), categories
        self.definitions = {line.names[0]: line for line in self.lines if not line.is_random}

    def named(self, name, row):
        if line := self.definitions.get(name):
            return INVERSE_LINKS[line.link](self.value(line.right, row))
        value = self.values[name]
        if not isinstance(value, ByRow):
            return value
        if _is_missing(value[row]) and f"{name}_impute" in self.values:
            (rows,), imputed = self.values[f"{name}_impute"]
            return imputed[rows.index(row + 1)]
        return value[row]

    def value(self, node, row):
        if node.kind in ("number", "text"):
            return node.value
        if node.kind == "name":
            return self.named(node.value, row)
        if node.kind == "prefix":
            return -self.value(node.children[0], row)
        return getattr(self, node.kind)(node, row)

    def chain(self, node, row):
        first, *others = node.children
        result = self.value(first, row)
        for symbol, other in zip(node.value, others, strict=True):
            right = self.value(other, row)
            is_matrix = np.ndim(_bare(result)) == 2 or (first.kind == "name" and self.is_by_row(first.value))
            if symbol == "*" and is_matrix and np.ndim(_bare(result)) and np.ndim(_bare(right)) == 1:
                symbol = "%*%"
            value = OPERATORS[symbol](_bare(result), _bare(right))
            keyed = [side for side in (result, right) if isinstance(side, Keyed)]
            result = Keyed(keyed[0].labels[: np.ndim(value)], value) if keyed and np.ndim(value) else value
        return result

    def is_by_row(self, name):
        return isinstance(self.values.get(name), ByRow)

    def index(self, node, row):
        subject, *indices = node.children
        if subject.value in self.definitions and [index.value for index in indices] == ["i"]:
            return self.value(subject, row)
        if subject.kind == "name" and self.is_by_row(subject.value):
            rows = indices[0]
            if rows.is_range:
                low, high = (int(self.value(end, row)) for end in rows.children)
                return np.array([self.value(subject, other) for other in range(low - 1, high)])
            if rows.kind != "blank" and rows.value != "i":
                row = int(self.value(rows, row)) - 1
            indices = indices[1:]
        whole = self.value(subject, row)
        labels = whole.labels if isinstance(whole, Keyed) else ()
        key = []
        for axis, index in enumerate(indices):
            if index.kind == "blank":
                key.append(slice(None))
            elif index.is_range:
                low, high = (int(self.value(end, row)) for end in index.children)
                key.append(slice(low - 1, high))
            else:
                at = self.value(index, row)
                key.append(labels[axis].index(at) if axis < len(labels) else int(at) - 1)
        return np.asarray(_bare(whole))[tuple(key)]

    def call(self, node, row):
        name, first = node.value, node.children[0]
        if name == "nrow":
            return len(self.rows)
        arguments = [self.value(child, row) for child in node.children]
        if name in FUNCTIONS:
            return FUNCTIONS[name](*arguments)
        here = arguments[0]
        if name != "scale" and np.ndim(_bare(here)):
            items = list(_bare(here))
            return SUMMARIES[name](items) if name in SUMMARIES else _like(here, np.cumsum(items))
        column = [self.value(first, other) for other in self.rows]
        if name == "scale":
            return (here - np.mean(column, axis=0)) / np.std(column, axis=0, ddof=1)
        return SUMMARIES[name](column) if name in SUMMARIES else math.fsum(column[: row + 1])

    def density(self, node, x, row):
        if node.value == "mixture":
            weights, *parts = node.children
            weights = self.value(weights, row)
            weights = weights if np.ndim(weights) else [weights, 1 - weights]
            logs = np.hstack([self.density(part, x, row) for part in parts])
            return math.log(sum(w * math.exp(log) for w, log in zip(weights, logs, strict=True)))
        if node.value == "censored":
            normal, flag = node.children
            if not self.value(flag, row):
                return self.density(normal, x, row)
            return stats.norm.logsf(x, *(self.value(child, row) for child in normal.children))
        return DENSITIES[node.value](x, *(_bare(self.value(child, row)) for child in node.children))

    def terms(self, line):
        """The log densities that one `~` line adds."""
        joint = line.right.is_call("multi_normal")
        for names in [line.names] if joint else [[name] for name in line.names]:
            for x, row in self.cells(line, names):
                yield float(np.sum(self.density(line.right, np.hstack(x) if joint else x[0], row)))

    def cells(self, line, names):
        """The values of the left side that have a density each, with a row that speaks for them."""
        first = self.values[names[0]]
        if isinstance(first, ByRow):
            for row in self.rows:
                x = [self.named(name, row) for name in names]
                if not _is_missing(x[0]) and (not line.condition or self.value(line.condition, row)):
                    order = self.categories.get(names[0])
                    yield [order.index(x[0]) + 1] if order else x, row
        elif not line.indices or (line.right.is_call("multi_normal") and len(names) == 1 and not line.sizes):
            yield [_bare(self.values[name]) for name in names], 0
        else:
            ids = self.values[line.indices[0].value]
            for cell in itertools.product(*(range(len(labels)) for labels in first.labels)):
                label = first.labels[0][cell[0]]
                yield (
                    [self.values[name].values[cell] for name in names],
                    ids.index(label) if label in ids else 0,
                )

    def total(self, names):
        """The sum of the `~` lines about these names."""
        lines = [line for line in self.lines if line.is_random and line.names[0] in names]
        return math.fsum(term for line in lines for term in self.terms(line))

    def link(self, name):
        return np.array([self.named(name, row) for row in self.rows])
