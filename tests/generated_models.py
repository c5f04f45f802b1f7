"""Seeded `~` models with their data and a point, where rows, levels and columns are often equal in number.

A seed fixes the model. `spelling` changes only the names of its levels, and `shuffled` the order of its rows.
"""

import numpy as np
import pandas as pd
from row_interpreter import ByRow, Interpreter, Keyed

import cobnut as cn

WORDS = ["ash", "Birch", "cedar", "elm", "fir", "oak", "pine", "yew", "10", "9"]
TERMS, OUTCOMES = {}, {}


def entry(table):
    return lambda function: table.setdefault(function.__name__, function)


class Case:
    def __init__(self, seed, term=None, outcome=None, *, spelling=0, shuffled=False):
        self.rng, self.naming = np.random.default_rng(seed), np.random.default_rng([seed, spelling, 1])
        self.common = self.pick(2, 2, 3, 3, 4, None, None)
        self.n = 1 if self.rng.random() < 0.1 else self.common or self.pick(2, 3, 5, 8)
        self.order = np.roll(self.naming.permutation(self.n), 1) if shuffled else np.arange(self.n)
        self.lines, self.data, self.point, self.levels, self.categories = [], {}, {}, {}, {}
        self.given, self.factors, self.count = {}, [], 0  # `given`: data as passed, where that differs
        self.links, self.is_sequence = ["mu"], False
        self.as_frame, self.categorical = self.pick(True, False), self.pick(True, False)
        terms = [term or self.pick(*TERMS), *(self.pick(*TERMS) for _ in range(self.pick(0, 1, 2)))]
        outcome = outcome or self.pick(*OUTCOMES)
        total = " + ".join([f"{self.slope()} * {self.column()}", *(TERMS[name](self) for name in terms)])
        self.lines.append(f"{self.pick('mu', 'mu', 'mu[i]')} <- 0.3 * ({total})")
        OUTCOMES[outcome](self)
        self.text = "\n".join(self.rng.permutation(self.lines))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def size(self):
        return self.common or self.pick(2, 3, 4)

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def by_row(self, values):
        return ByRow(
            values[row] if np.ndim(values[row]) else np.asarray(values)[row].item() for row in self.order
        )

    def column(self, values=None, name=None):
        name = name or self.name("x")
        self.data[name] = self.by_row(self.rng.normal(size=self.n) if values is None else values)
        return name

    def matrix(self, width):
        return self.column(self.rng.normal(size=(self.n, width)), self.name("X"))

    def array(self, values):
        """Data that do not run along the rows."""
        name = self.name("A")
        self.data[name] = values
        return name

    def positions(self, count):
        """A column of whole numbers that count from 1."""
        return self.column(self.rng.permutation(count - np.arange(self.n) % count), self.name("j"))

    def parameter(self, line, value, stem="b"):
        name = self.name(stem)
        self.lines.append(line.replace("@", name))
        self.point[name] = value
        return name

    def define(self, line):
        name = self.name("d")
        self.lines.append(line.replace("@", name))
        return name

    def slope(self):
        return self.parameter("@ ~ dnorm(0, 2)", self.rng.normal())

    def scale(self):
        return self.parameter("@ ~ dexp(1)", self.rng.uniform(0.7, 2), "s")

    def vector(self, length, size=None):
        return self.parameter(f"vector[{size or length}]:@ ~ dnorm(0, 1)", self.rng.normal(size=length))

    def labels(self, count, *, in_order=False):
        """A label for each code, and whether their order is declared. Otherwise it is the sorted one."""
        pool = [WORDS, range(1, count + 1), range(0, 60, 5)][self.naming.integers(3)]
        labels, declared = self.naming.permutation(pool)[:count].tolist(), self.naming.random() < 0.4
        return sorted(labels) if in_order and not declared else labels, declared

    def factor(self, codes=None, *, in_order=False):
        """A column of ids: a new one, or at times one that another term has."""
        if codes is None and not in_order and self.factors and self.pick(True, False):
            return self.pick(*self.factors)
        if codes is None:
            codes = self.rng.permutation(np.arange(self.n) % self.size())
        factor = Factor(self, codes, *self.labels(max(codes) + 1, in_order=in_order))
        self.factors.append(factor)
        return factor

    def effects(self, factor, prior, *shape, declared=""):
        values = self.rng.normal(size=(factor.count, *shape))
        return self.parameter(f"{declared}@[{factor}] ~ {prior}", factor.keyed(values), "a")

    def correlation(self):
        r = self.rng.uniform(-0.7, 0.7)
        rho = self.parameter("@ ~ dlkjcorr(2)", np.array([[1, r], [r, 1]]), "Rho")
        return f"{rho}, {self.parameter('@ ~ dexp(1)', self.rng.uniform(0.7, 2, 2), 's')}"

    def simplex(self, length):
        ones = ", ".join(["2"] * length)
        return self.parameter(f"@ ~ ddirichlet(c({ones}))", self.rng.dirichlet([3] * length), "w")

    def observe(self, values, *lines, gaps=True):
        """The first row is never missing."""
        missing = (self.rng.random(self.n) < self.pick(0, 0, 0.4)) & (np.arange(self.n) > 0) & gaps
        self.column(np.where(missing, np.nan, values) if missing.any() else values, "y")
        self.lines += lines

    def table(self, rows=None):
        """The data as a user passes them; or these rows of them, as new data."""
        columns, others = {}, {}
        for name, value in self.data.items():
            if not isinstance(value, ByRow):
                others[name] = self.given.get(name, value)
                continue
            column = np.array(value)[slice(None) if rows is None else rows]
            is_categorical = self.categorical and name in self.levels
            columns[name] = (
                pd.Categorical(column, self.levels[name], ordered=True) if is_categorical else column
            )
        if rows is None and others:
            return columns | others
        flat = all(column.ndim == 1 for column in columns.values())
        return pd.DataFrame(columns) if self.as_frame and flat else columns

    def model(self):
        return cn.Model(self.text, self.table(), levels=None if self.categorical else self.levels)

    def arrays(self):
        return {name: v.values if isinstance(v, Keyed) else np.array(v) for name, v in self.point.items()}

    def interpreter(self):
        return Interpreter(self.text, self.data | self.point, self.n, self.categories)

    def __str__(self):
        return f"{self.text}\n{self.table()!r}\nlevels: {self.levels}"


class Factor:
    def __init__(self, case, codes, labels, declared):
        self.codes, self.labels, self.count = np.asarray(codes), labels, len(labels)
        self.name = case.column([labels[code] for code in codes], case.name("g"))
        self.levels = labels if declared else sorted(labels)
        self.positions = [labels.index(level) for level in self.levels]
        if declared:
            case.levels[self.name] = labels

    def keyed(self, by_code):
        return Keyed((self.levels,), by_code[self.positions])

    def __str__(self):
        return self.name


# Terms of the linear model


@entry(TERMS)
def varying_intercept(c):
    g = c.factor()
    return f"{c.effects(g, f'dnorm({c.slope()}, {c.scale()})')}[{g}]"


@entry(TERMS)
def group_predictor(c):
    g = c.factor()
    w = c.column(c.rng.normal(size=g.count)[g.codes])
    return f"{c.effects(g, f'dnorm({c.slope()} * {w}, {c.scale()})')}[{g}]"


@entry(TERMS)
def labelled_vector(c):
    g, w = c.factor(), c.name("w")
    values, shuffle = c.rng.normal(size=g.count), c.naming.permutation(g.count)
    c.data[w], c.given[w] = g.keyed(values), pd.Series(values, g.labels).iloc[shuffle]
    if c.pick(True, False):
        return f"{c.slope()} * {w}[{g}]"
    return f"{c.effects(g, f'dnorm({c.slope()} * {w}[{g}], 1)')}[{g}]"


@entry(TERMS)
def nested(c):
    inner = c.factor()
    outer = c.factor(inner.codes % c.size())
    above = c.effects(outer, f"dnorm(0, {c.scale()})")
    return f"{c.effects(inner, f'dnorm({above}[{outer}], {c.scale()})')}[{inner}]"


@entry(TERMS)
def crossed(c):
    g, h = c.factor(), c.factor(in_order=True)
    values = c.rng.normal(size=(g.count, h.count))[np.ix_(g.positions, h.positions)]
    name = c.parameter(f"@[{g}, {h}] ~ dnorm(0, {c.scale()})", Keyed((g.levels, h.levels), values))
    return f"{name}[{g}, {h}]"


@entry(TERMS)
def design_matrix(c):
    width = c.size()
    X = c.matrix(width)
    b = c.vector(width, c.pick(None, f"ncol({X})"))
    return c.pick(f"sum({X}[i, ] * {b})", f"{X} %*% {b}", f"{X} * {b}", f"dot_product({X}[i, ], {b})")


@entry(TERMS)
def scaled_matrix(c):
    width = c.size()
    X = c.matrix(width)
    return f"{f'scale({X})' if c.n > 1 else X} %*% {c.vector(width)}"


@entry(TERMS)
def within_a_row(c):
    X = c.matrix(c.size())
    part = c.pick(
        "mean(@[i, ])", "max(@[i, ])", "rowSums(@)", "rowMeans(@)", "@[, 2]", "@[i, 1]", "mean(@[, 1])"
    )
    return f"{c.slope()} * {part.replace('@', X)}"


@entry(TERMS)
def slopes_by_group(c):
    g, width = c.factor(), c.size()
    v = c.effects(g, "dnorm(0, 1)", width, declared=f"vector[{width}]:")
    return f"sum({c.matrix(width)}[i, ] * {v}[{g}, ])"


@entry(TERMS)
def factor_times_vector(c):
    count = c.size()
    L = c.array(np.tril(c.rng.normal(size=(count, count))))
    k = c.define(f"{c.pick('', f'vector[{count}]:')}@ <- {L} {c.pick('*', '%*%')} {c.vector(count)}")
    return f"{k}[{c.positions(count)}]"


@entry(TERMS)
def summary_of_data(c):
    forms = [
        "(@ - mean(@))",
        "@ / max(abs(@))",
        "(@ - median(@))",
        "@ / length(@)",
        "ifelse(@ > min(@), @, 1)",
    ]
    form = c.pick(*forms, *(["scale(@)", "@ / sd(@)"] if c.n > 1 else []))
    return f"{c.slope()} * {form.replace('@', c.column())}"


@entry(TERMS)
def summary_of_parameters(c):
    g = c.factor()
    a, x = c.effects(g, "dnorm(0, 1)"), c.column()
    d = c.define(f"@ <- {a}[{g}] * {x}")
    return c.pick(f"{d} - mean({d})", f"{d} - mean({a})", f"{d} - mean({a}[{g}])", f"{d} / sum(exp({d}))")


@entry(TERMS)
def constant_column(c):
    width = c.size()
    sd, size = c.column([2.5] * c.n), c.column([width] * c.n)
    b = c.parameter(f"@ ~ dnorm(0, {sd})", c.rng.normal())
    return f"{b} * {sd} + {c.vector(width, size)}[2]"


@entry(TERMS)
def correlated_slopes(c):
    g, prior = c.factor(), f"multi_normal(c({c.slope()}, {c.slope()}), {c.correlation()})"
    if c.pick(True, False):
        v = c.effects(g, prior, 2, declared="vector[2]:")
        return f"{v}[{g}, 1] + {v}[{g}, 2] * {c.column()}"
    a, b = c.name("a"), c.name("a")
    c.point |= {name: g.keyed(c.rng.normal(size=g.count)) for name in (a, b)}
    c.lines.append(f"c({a}, {b})[{g}] ~ {prior}")
    return f"{a}[{g}] + {b}[{g}] * {c.column()}"


@entry(TERMS)
def labelled_matrix(c):
    g, D = c.factor(), c.name("D")
    places, shuffle = c.rng.normal(size=g.count), c.naming.permutation(g.count)
    distances = abs(places[:, None] - places)
    c.data[D] = Keyed((g.levels, g.levels), distances[np.ix_(g.positions, g.positions)])
    c.given[D] = pd.DataFrame(distances, g.labels, g.labels).iloc[shuffle, shuffle]
    return f"{c.effects(g, f'multi_normal(0, cov_GPL2({D}, {c.scale()}, {c.scale()}, 0.1))')}[{g}]"


@entry(TERMS)
def walk_over_levels(c):
    t = c.factor(in_order=True)
    walk = c.define(f"@ <- cumsum({c.effects(t, f'dnorm(0, {c.scale()})')})")
    return f"{walk}[{t}]"


@entry(TERMS)
def walk_over_rows(c):
    c.is_sequence = True
    t = c.factor(np.arange(c.n), in_order=True)
    return f"cumsum({c.effects(t, 'dnorm(0, 1)')}[{t}])"


@entry(TERMS)
def monotonic(c):
    steps = c.size()
    level = c.column(c.rng.integers(1, steps + 2, c.n))
    padded = c.define(f"@ <- c(0, {c.simplex(steps)})")
    return f"{c.slope()} * sum({padded}[1:{level}])"


@entry(TERMS)
def row_latent(c):
    x = c.column()
    line = f"vector[{c.pick(f'length({x})', c.column([c.n] * c.n))}]:@ ~ dnorm({c.slope()} * {x}, 1)"
    return c.parameter(line, c.by_row(c.rng.normal(size=c.n)), "u")


@entry(TERMS)
def imputed(c):
    values, gap = c.rng.normal(size=c.n), c.n > 1
    x = c.column(np.where(gap & (np.arange(c.n) == 1), np.nan, values))
    c.lines.append(f"{x} ~ dnorm({c.slope()}, {c.scale()})")
    if gap:
        c.point[f"{x}_impute"] = Keyed(([c.order.tolist().index(1) + 1],), values[1:2])
    return f"{c.slope()} * {c.pick(x, f'({x} - mean({x}))')}"


@entry(TERMS)
def numbered_effects(c):
    count = c.size()
    a, ids = c.vector(count), c.positions(count)
    return c.pick(f"{a}[{ids}]", f"{a}[{ids}[i]]", f"{a}[{ids}] - {a}[{c.positions(count)}]")


@entry(TERMS)
def numbered_predictor(c):
    count = c.size()
    return f"{c.slope()} * {c.array(c.rng.normal(size=count))}[{c.positions(count)}]"


@entry(TERMS)
def prior_from_data(c):
    width = c.size()
    prior = f"vector[{width}]:@ ~ dnorm({c.array(c.rng.normal(size=width))}, 1)"
    b, X = c.parameter(prior, c.rng.normal(size=width)), c.matrix(width)
    return c.pick(f"{X} %*% {b}", f"sum({X}[i, ] * {b})")


@entry(TERMS)
def numbered_process(c):
    count = c.size()
    places = c.rng.normal(size=count)
    D = c.array(abs(places[:, None] - places))
    K = c.define(f"{c.pick('', f'matrix[{count}, {count}]:')}@ <- cov_GPL2({D}, {c.scale()}, 1, 0.1)")
    if c.pick(True, False):
        k = c.parameter(f"vector[{count}]:@ ~ multi_normal(0, {K})", c.rng.normal(size=count))
    else:
        k = c.define(f"{c.pick('', f'vector[{count}]:')}@ <- cholesky_decompose({K}) * {c.vector(count)}")
    return f"{k}[{c.positions(count)}]"


@entry(TERMS)
def non_centred(c):
    g = c.factor()
    z = c.effects(g, "dnorm(0, 1)")
    a = c.define(
        f"{c.pick('', f'vector[{g}]:')}@ <- {c.slope()} + {c.pick(z, f'({z} - mean({z}))')} * {c.scale()}"
    )
    return f"{a}[{g}]"


@entry(TERMS)
def numbered_matrix(c):
    count, width = c.size(), c.size()
    v = c.parameter(f"matrix[{count}, {width}]:@ ~ dnorm(0, 1)", c.rng.normal(size=(count, width)))
    ids = c.positions(count)
    form = c.pick("cell", "row", "column")
    if form == "column":
        return f"{c.define(f'vector[{count}]:@ <- {v}[, 2]')}[{ids}]"
    return (
        f"{v}[{ids}, {c.positions(width)}]"
        if form == "cell"
        else f"sum({v}[{ids}, ] * {c.matrix(width)}[i, ])"
    )


@entry(TERMS)
def group_design(c):
    count, width = c.size(), c.size()
    W = c.array(c.rng.normal(size=(count, width)))
    if c.pick(True, False):
        return f"sum({W}[{c.positions(count)}, ] * {c.vector(width)})"
    prior = f"vector[{count}]:@ ~ dnorm({W} %*% {c.vector(width)}, 1)"
    return f"{c.parameter(prior, c.rng.normal(size=count))}[{c.positions(count)}]"


@entry(TERMS)
def two_products(c):
    width, inner = c.size(), c.size()
    X, A, b = c.matrix(width), c.array(c.rng.normal(size=(width, inner))), c.vector(inner)
    return c.pick(f"{X} %*% {A} %*% {b}", f"{X} %*% ({A} %*% {b})", f"sum({X}[i, ] * ({A} %*% {b}))")


@entry(TERMS)
def pointer(c):
    c.is_sequence = True
    return f"{c.slope()} * {c.column()}[{c.positions(c.n)}]"


@entry(TERMS)
def baseline(c):
    c.is_sequence = True
    x = c.column()
    return f"{c.slope()} * ({x} - {c.pick(f'{x}[1]', f'mean({x}[1:{min(c.n, 2)}])')})"


# Outcomes


@entry(OUTCOMES)
def normal(c):
    g = c.factor()
    by_group = c.parameter(f"@[{g}] ~ dexp(1)", g.keyed(c.rng.uniform(1, 2, g.count)), "s")
    c.observe(c.rng.normal(size=c.n), f"y ~ {c.pick('dnorm(', 'dstudent(4, ')}mu, {by_group}[{g}])")


@entry(OUTCOMES)
def counts(c):
    trials = c.rng.integers(2, 5, c.n)
    line, link = c.pick(("dpois(p)", "log"), (f"dbinom({c.column(trials)}, p)", "logit"))
    c.links.append("p")
    c.observe(c.rng.binomial(trials, 0.5), f"y ~ {line}", f"{link}(p) <- mu")


@entry(OUTCOMES)
def mixture_by_row(c):
    weight = c.pick(c.column(c.rng.uniform(size=c.n)), f"inv_logit({c.column()} + mu)")
    c.observe(c.rng.normal(size=c.n), f"y ~ mixture({weight}, dnorm(mu, 1), dnorm({c.slope()}, 2))")


@entry(OUTCOMES)
def mixture_by_component(c):
    count = c.size()
    if c.pick(True, False):
        parts = ", ".join(f"dnorm(mu + {k}, {k + 1})" for k in range(count))
    else:
        parts = f"dnorm({c.vector(count)}, exp(mu))"
    c.observe(c.rng.normal(size=c.n), f"y ~ mixture({c.simplex(count)}, {parts})")


@entry(OUTCOMES)
def ordinal(c):
    count = c.size() + c.pick(0, 1)
    cuts = c.parameter("@ ~ dnorm(0, 1.5)", np.sort(c.rng.normal(size=count - 1)), "cut")
    codes, (labels, declared) = np.r_[count - 1, c.rng.integers(count, size=c.n - 1)], c.labels(count)
    if declared:
        c.levels["y"] = c.categories["y"] = labels
    values = [labels[code] for code in codes] if declared else codes + 1
    c.observe(values, f"y ~ dordlogit(mu, {cuts})", gaps=False)


@entry(OUTCOMES)
def categorical(c):
    count = c.size()
    scores = ", ".join(["mu", *(c.pick(c.slope, c.column)() for _ in range(count - 2)), "0"])
    c.links.append("p")
    values = np.r_[count, c.rng.integers(1, count + 1, c.n - 1)]
    c.observe(values, "y ~ dcategorical(p)", f"p <- softmax(c({scores}))")


@entry(OUTCOMES)
def conditions(c):
    flag = c.column(c.rng.permutation(np.arange(c.n) % 2 == 0).astype(int))
    lines = [f"y | {flag} == 1 ~ dnorm(mu, 1)", f"y | {flag} == 0 ~ dstudent(3, -mu, 2)"]
    c.observe(c.rng.normal(size=c.n), *lines[: c.pick(1, 2) if c.n > 1 else 1], gaps=False)


@entry(OUTCOMES)
def censored(c):
    flag = c.column(c.rng.integers(2, size=c.n))
    c.observe(c.rng.normal(size=c.n), f"y ~ censored(dnorm(mu, {c.scale()}), right={flag})")


@entry(OUTCOMES)
def joint(c):
    line = f"c(y, {c.column()}) ~ multi_normal(c(mu, {c.slope()}), {c.correlation()})"
    c.observe(c.rng.normal(size=c.n), line, gaps=False)


@entry(OUTCOMES)
def mixture_of_rows(c):
    count = c.size()
    weights = c.column(c.rng.dirichlet([3] * count, c.n), c.name("W"))
    parts = c.pick(
        ", ".join(f"dnorm(mu + {k}, 1)" for k in range(count)), f"dnorm({c.vector(count)}, exp(mu))"
    )
    c.observe(c.rng.normal(size=c.n), f"y ~ mixture({c.pick(weights, f'{weights}[i, ]')}, {parts})")


@entry(OUTCOMES)
def vector_outcome(c):
    width = c.size()
    factor = c.rng.normal(size=(width, width))
    cov = c.array(factor @ factor.T + np.eye(width))
    mean = c.pick(f"c({', '.join(['mu'] + ['1'] * (width - 1))})", c.vector(width))
    c.column(c.rng.normal(size=(c.n, width)), "y")
    c.lines += [f"y ~ multi_normal({mean}, {cov})", f"{c.column()} ~ dnorm(mu, 1)"]


@entry(OUTCOMES)
def scores_from_a_matrix(c):
    count, width = c.size(), c.size()
    B = c.parameter(f"matrix[{width}, {count}]:@ ~ dnorm(0, 1)", c.rng.normal(size=(width, count)))
    c.links.append("p")
    values = np.r_[count, c.rng.integers(1, count + 1, c.n - 1)]
    c.observe(values, "y ~ dcategorical(p)", f"p <- softmax({c.matrix(width)} %*% {B} .* exp(mu))")


@entry(OUTCOMES)
def mixture_from_data(c):
    count = c.size()
    if c.pick(True, False):
        weights, means = c.simplex(count), c.array(c.rng.normal(size=count))
    else:
        weights, means = c.array(c.rng.dirichlet([3] * count)), c.vector(count)
    i = "[i]" * (count == c.n)  # without it, the tie is refused
    c.observe(c.rng.normal(size=c.n), f"y{i} ~ mixture({weights}, dnorm({means}, exp(mu{i})))")


@entry(OUTCOMES)
def unseen_categories(c):
    count = c.size() + 1
    c.observe(c.rng.integers(1, count, c.n), f"y ~ dcategorical({c.simplex(count)})")
    c.lines.append(f"{c.column()} ~ dnorm(mu, 1)")
