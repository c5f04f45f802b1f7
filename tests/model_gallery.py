"""Models in each style of the language, with their log likelihood and log prior written out in SciPy."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import cobnut as cn

rng = np.random.default_rng(0)
N = 24
x, w = rng.normal(size=(2, N))
y = rng.normal(1 + x, 1)
group = rng.permutation(np.arange(N) % 6) + 1
block = rng.permutation(np.arange(N) % 3) + 1
count = rng.poisson(2, N)
binary = rng.integers(0, 2, N)
rating = np.arange(N) % 4 + 1
time = rng.exponential(2, N)
X = rng.normal(size=(N, 3))
sites = rng.uniform(0, 3, 6)
distance = abs(np.subtract.outer(sites, sites))
holed = np.where(np.isin(np.arange(N), [2, 7]), np.nan, w)
g, b = group - 1, block - 1

DATA = {
    "x": x, "w": w, "y": y, "group": group, "block": block, "count": count, "binary": binary,
    "rating": rating, "time": time, "X": X, "distance": distance, "holed": holed, "N": N, "J": 6,
    "district": (group + 1) // 2, "u": sites, "u_row": sites[g], "short": y[:5], "body.mass": x,
    "colour": np.array(["red", "green", "blue"])[b], "grid": rng.normal(size=(6, 3)),
    "tally": rng.multinomial(9, [0.2, 0.3, 0.5], N), "share": rng.uniform(0.1, 0.9, N),
}  # fmt: skip

norm, expon, mvn = stats.norm.logpdf, stats.expon.logpdf, stats.multivariate_normal.logpdf


class Case(NamedTuple):
    text: str
    shapes: dict
    likelihood: Callable
    prior: Callable
    options: dict | None = None

    def model(self):
        return cn.Model(self.text, DATA, **(self.options or {}))

    def expected(self, point):
        """The log likelihood and the log prior, from lists of their terms."""
        p = SimpleNamespace(**point)
        return [sum(np.sum(term) for term in part(p)) for part in (self.likelihood, self.prior)]


def cov(corr, sd):
    return corr * np.outer(sd, sd)


def kernel(p):
    return p.etasq * np.exp(-p.rhosq * distance**2) + 0.01 * np.eye(6)


def filled(p):
    values = holed.copy()
    values[[2, 7]] = p.holed_impute
    return values


def ordinal(phi, cuts):
    edges = np.array([-np.inf, *cuts, np.inf])
    return np.log(special.expit(edges[rating] - phi) - special.expit(edges[rating - 1] - phi))


def saturating(dose, top, half=1.0):
    return top * dose / (half + dose)


GALLERY = {
    "R notation": Case(
        """alist(
            y ~ dnorm( mu , sd ) ,  # a comment, with ~ in it
            sd ~ dcauchy(0, scale=2),
            mu<-a + lambda*body.mass - -2^2 / 8 + b.2 * x[i]^2 +
                x %% 2 * (w > 0 & !binary),
            c(a, lambda, b.2) ~ dnorm(sd=10, 0),
        )""",
        {"sd": (), "a": (), "lambda": (), "b.2": ()},
        lambda p: [
            norm(
                y,
                p.a + vars(p)["lambda"] * x + 0.5 + vars(p)["b.2"] * x**2 + x % 2 * (w > 0) * (1 - binary),
                p.sd,
            )
        ],
        lambda p: [stats.cauchy.logpdf(p.sd, 0, 2), norm([p.a, vars(p)["lambda"], vars(p)["b.2"]], 0, 10)],
    ),
    "crossed groups": Case(
        """binary ~ dbinom(1, p); logit(p) = a[group] + c[colour] + k * (colour == "red")
        a[group] ~ dnorm(a_bar, s); c[colour] ~ dstudent(4, 0, s); c(a_bar, k) ~ dnorm(0, 1); s ~ dexp(2)""",
        {"a": (6,), "c": (3,), "a_bar": (), "k": (), "s": ()},
        lambda p: [stats.bernoulli.logpmf(binary, special.expit(p.a[g] + p.c[2 - b] + p.k * (b == 0)))],
        lambda p: [
            norm(p.a, p.a_bar, p.s),
            stats.t.logpdf(p.c, 4, 0, p.s),
            norm([p.a_bar, p.k]),
            expon(p.s, scale=0.5),
        ],
    ),
    "nested groups and group predictors": Case(
        """count ~ dpois(rate); log(rate) <- a[group]
        a[group] ~ dnorm(m + k * u[group], s); m <- d[district] + k * u_row
        d[district] ~ dnorm(0, s); k ~ dnorm(0, 1); s ~ half_normal(0, 1)""",
        {"a": (6,), "d": (3,), "k": (), "s": ()},
        lambda p: [stats.poisson.logpmf(count, np.exp(p.a[g]))],
        lambda p: [
            norm(p.a, np.repeat(p.d, 2) + 2 * p.k * sites, p.s),
            norm(p.d, 0, p.s),
            norm(p.k),
            stats.halfnorm.logpdf(p.s),
        ],
    ),
    "varying slopes": Case(
        """y ~ normal(a[group] + b[group] * x, 1)
        c(a, b)[group] ~ multi_normal(c(ma, mb), Rho, s)
        c(ma, mb) ~ normal(0, 1); s ~ exponential(1); Rho ~ lkj_corr(2)""",
        {"a": (6,), "b": (6,), "ma": (), "mb": (), "s": (2,), "Rho": (2, 2)},
        lambda p: [norm(y, p.a[g] + p.b[g] * x)],
        lambda p: [
            mvn(np.c_[p.a, p.b], [p.ma, p.mb], cov(p.Rho, p.s)),
            norm([p.ma, p.mb]),
            expon(p.s),
            cn.dist.lkj(2).logpdf(p.Rho),
        ],
    ),
    "two indices": Case(
        """y ~ normal(v[group, block], 1)
        vector[3]:v[group] ~ multi_normal(0, Rho, s); s ~ dexp(1); Rho ~ dlkjcorr(4)""",
        {"v": (6, 3), "s": (3,), "Rho": (3, 3)},
        lambda p: [norm(y, p.v[g, b])],
        lambda p: [mvn(p.v, None, cov(p.Rho, p.s)), expon(p.s), cn.dist.lkj(4).logpdf(p.Rho)],
    ),
    "a table of effects, and a lagged outcome": Case(
        """y[2:N] ~ dnorm(v[district, block][2:N] + k * y[1:(N - 1)], 1)
        v[district, block] ~ dnorm(r[district] + c[block], s)
        s[block] ~ dexp(1); c(r, c, k) ~ dnorm(0, 1)""",
        {"v": (3, 3), "s": (3,), "r": (3,), "c": (3,), "k": ()},
        lambda p: [norm(y[1:], p.v[g // 2, b][1:] + p.k * y[:-1])],
        lambda p: [norm(p.v, p.r[:, None] + p.c, p.s), expon(p.s), norm(p.r), norm(p.c), norm(p.k)],
    ),
    "non-centred by hand": Case(
        """y ~ normal(v[group, 1] + v[group, 2] * x, 1)
        transpars> matrix[group, 2]:v <- compose_noncentered(s, L, z)
        matrix[2, group]:z ~ normal(0, 1); vector[2]:s ~ dnorm(0, 1)
        cholesky_factor_corr[2]:L ~ lkj_corr_cholesky(2)
        gq> matrix[2, 2]:Rho <<- Chol_to_Corr(L)""",
        {"z": (2, 6), "s": (2,), "L": (2, 2)},
        lambda p: [norm(y, np.sum((np.diag(p.s) @ p.L @ p.z)[:, g] * [np.ones(N), x], axis=0))],
        lambda p: [norm(p.z), norm(p.s), cn.dist.lkj_cholesky(2).logpdf(p.L)],
    ),
    "matrix predictors and two outcomes": Case(
        """y ~ dnorm(a + X %*% b + X[i, 2], s); short ~ dnorm(a - b[2] + x[3], s)
        b ~ dnorm(c(0, 1, 2), 1); a ~ dunif(-5, 5); s ~ dgamma(1, 1/100)""",
        {"b": (3,), "a": (), "s": ()},
        lambda p: [norm(y, p.a + X @ p.b + X[:, 1], p.s), norm(y[:5], p.a - p.b[1] + x[2], p.s)],
        lambda p: [norm(p.b, [0, 1, 2]), -np.log(10), expon(p.s, scale=100)],
    ),
    "Gaussian process": Case(
        """count ~ dpois(exp(k[group])); vector[J]:k ~ multi_normal(0, K)
        matrix[J, J]:K <- cov_GPL2(distance, etasq, rhosq, 0.01); c(etasq, rhosq) ~ dexp(2)""",
        {"k": (6,), "etasq": (), "rhosq": ()},
        lambda p: [stats.poisson.logpmf(count, np.exp(p.k[g]))],
        lambda p: [mvn(p.k, None, kernel(p)), expon([p.etasq, p.rhosq], scale=0.5)],
    ),
    "Gaussian process by hand": Case(
        """y ~ dnorm(k[group], 1); transpars> vector[6]:k <<- L * z; vector[6]:z ~ normal(0, 1)
        L <- cholesky_decompose(cov_GPL2(distance, etasq, rhosq, 0.01)); c(etasq, rhosq) ~ dexp(1)""",
        {"z": (6,), "etasq": (), "rhosq": ()},
        lambda p: [norm(y, (np.linalg.cholesky(kernel(p)) @ p.z)[g])],
        lambda p: [norm(p.z), expon([p.etasq, p.rhosq])],
    ),
    "ordered outcome and predictor": Case(
        """rating ~ dordlogit(phi, kappa); phi <- k * sum(steps[1:block])
        kappa ~ normal(0, 1.5); k ~ normal(0, 1)
        vector[3]:steps <<- append_row(0, delta); simplex[2]:delta ~ dirichlet(c(2, 3))""",
        {"kappa": (3,), "k": (), "delta": (2,)},
        lambda p: [ordinal(p.k * np.array([0, p.delta[0], 1])[b], p.kappa)],
        lambda p: [norm(p.kappa, 0, 1.5), norm(p.k), stats.dirichlet.logpdf(p.delta, [2, 3])],
    ),
    "categories": Case(
        """colour ~ categorical(softmax(a[1] + k * x, a[2], 0)); tally ~ multinomial(p)
        p ~ dirichlet(2); a ~ dnorm(0, 1); k ~ dnorm(0, 1)""",
        {"p": (3,), "a": (2,), "k": ()},
        lambda p: [
            special.log_softmax(np.c_[p.a[0] + p.k * x, np.full(N, p.a[1]), np.zeros(N)], 1)[
                np.arange(N), 2 - b
            ],
            stats.multinomial.logpmf(DATA["tally"], 9, p.p),
        ],
        lambda p: [stats.dirichlet.logpdf(p.p, [2, 2, 2]), norm(p.a), norm(p.k)],
    ),
    "joint outcomes": Case(
        "c(y, w) ~ multi_normal(c(a + k * x, a), Rho, s)\n"
        "c(a, k) ~ normal(0, 1); Rho ~ lkj_corr(1); s ~ dexp(1)",
        {"a": (), "k": (), "Rho": (2, 2), "s": (2,)},
        lambda p: [mvn(np.c_[y - p.k * x, w] - p.a, None, cov(p.Rho, p.s))],
        lambda p: [norm([p.a, p.k]), -np.log(2), expon(p.s)],
    ),
    "measurement error": Case(
        """y ~ dnorm(truth, time); vector[N]:truth ~ dnorm(k * x_true[i], s)
        x ~ dnorm(x_true, 0.5); vector[N]:x_true ~ dnorm(0, 1); k ~ dnorm(0, 1); s ~ dexp(1)""",
        {"truth": (N,), "x_true": (N,), "k": (), "s": ()},
        lambda p: [norm(y, p.truth, time), norm(x, p.x_true, 0.5)],
        lambda p: [norm(p.truth, p.k * p.x_true, p.s), norm(p.x_true), norm(p.k), expon(p.s)],
    ),
    "imputation": Case(
        "y ~ dnorm(k * holed, 1); holed ~ dnorm(m * x, s); c(k, m) ~ dnorm(0, 1); s ~ dexp(1)",
        {"k": (), "m": (), "s": (), "holed_impute": (2,)},
        lambda p: [norm(y, p.k * filled(p)), np.delete(norm(holed, p.m * x, p.s), [2, 7])],
        lambda p: [norm([p.k, p.m]), expon(p.s), norm(p.holed_impute, p.m * x[[2, 7]], p.s)],
    ),
    "joint imputation": Case(
        """y ~ dnorm(k * merged, 1); both ~ multi_normal(c(k, 0), Rho, s)
        matrix[N, 2]:both <- append_col(x, merged); vector[N]:merged <- merge_missing(holed, holed_impute)
        k ~ dnorm(0, 1); Rho ~ lkj_corr(1); s ~ dexp(1)""",
        {"k": (), "Rho": (2, 2), "s": (2,), "holed_impute": (2,)},
        lambda p: [norm(y, p.k * filled(p)), mvn(np.c_[x, filled(p)], [p.k, 0], cov(p.Rho, p.s))],
        lambda p: [norm(p.k), -np.log(2), expon(p.s)],
    ),
    "conditions and custom terms": Case(
        """time | binary == 0 ~ exponential(rate)
        time | binary == 1 ~ custom(exponential_lccdf(!time | rate))
        count | !is.na(holed) ~ poisson(seen); log(seen) <- a + holed
        count | is.na(holed) ~ custom(log_sum_exp(
            log(q) + poisson_lpmf(count | exp(a)), log1m(q) + dpois(count, 3, log=TRUE)))
        log(rate) <- a + x; a ~ custom(-abs(a - 3)); q ~ beta(2, 2)""",
        {"a": (), "q": ()},
        lambda p: [
            (1 - binary) * (p.a + x) - np.exp(p.a + x) * time,
            np.where(
                np.isnan(holed),
                np.log(p.q * stats.poisson.pmf(count, np.exp(p.a)) + (1 - p.q) * stats.poisson.pmf(count, 3)),
                stats.poisson.logpmf(count, np.exp(p.a + w)),
            ),
        ],
        lambda p: [-abs(p.a - 3), stats.beta.logpdf(p.q, 2, 2)],
    ),
    "censoring, truncation and mixtures": Case(
        """time ~ censored(dweibull(k, s), right=binary); share ~ dnorm(m[1], s) T[0, 1]
        y ~ mixture(q, dnorm(m[1], 1), dnorm(m[2], s))
        ordered[2]:m ~ dnorm(0, 2); q ~ dbeta(5, 5); c(k, s) ~ dlnorm(0, 1)""",
        {"m": (2,), "q": (), "k": (), "s": ()},
        lambda p: [
            np.where(
                binary,
                stats.weibull_min.logsf(time, p.k, 0, p.s),
                stats.weibull_min.logpdf(time, p.k, 0, p.s),
            ),
            stats.truncnorm.logpdf(DATA["share"], -p.m[0] / p.s, (1 - p.m[0]) / p.s, p.m[0], p.s),
            np.log(p.q * stats.norm.pdf(y, p.m[0]) + (1 - p.q) * stats.norm.pdf(y, p.m[1], p.s)),
        ],
        lambda p: [norm(p.m, 0, 2), stats.beta.logpdf(p.q, 5, 5), stats.lognorm.logpdf([p.k, p.s], 1)],
    ),
    "overdispersed counts": Case(
        """count ~ dgampois(m, phi); log(m) <- a * x; binary ~ dzipois(q, r[group]); logit(q) <- a
        rating ~ dbinom(6, p[block]); p[block] ~ dbeta2(q, phi); r[group] ~ dgamma(phi, 2)
        a ~ dnorm(0, 1); phi ~ dexp(1)""",
        {"p": (3,), "r": (6,), "a": (), "phi": ()},
        lambda p: [
            stats.nbinom.logpmf(count, p.phi, p.phi / (p.phi + np.exp(p.a * x))),
            np.log(
                special.expit(p.a) * (binary == 0) + special.expit(-p.a) * stats.poisson.pmf(binary, p.r[g])
            ),
            stats.binom.logpmf(rating, 6, p.p[b]),
        ],
        lambda p: [
            stats.beta.logpdf(p.p, special.expit(p.a) * p.phi, special.expit(-p.a) * p.phi),
            stats.gamma.logpdf(p.r, p.phi, scale=0.5),
            norm(p.a),
            expon(p.phi),
        ],
    ),
    "a matrix outcome": Case(
        "grid ~ dnorm(u * k + outer(r, c), 1); k ~ dnorm(0, 1)\n"
        "vector[6]:r ~ dnorm(0, 1); sum_to_zero[3]:c ~ dnorm(0, 1)",
        {"k": (), "r": (6,), "c": (3,)},
        lambda p: [norm(DATA["grid"], sites[:, None] * p.k + np.outer(p.r, p.c))],
        lambda p: [norm(p.r), norm(p.c), norm(p.k)],
    ),
    "options, helpers and a moving bound": Case(
        """log(time) ~ dnorm(saturating(share, top, half=h) + standardize(x) * b[1] + b[2], 1)
        top ~ dnorm(0, 1); h ~ dunif(0, top); b ~ dnorm(0, 1)""",
        {"top": (), "h": (), "b": (4,)},
        lambda p: [
            norm(
                np.log(time),
                saturating(DATA["share"], p.top, p.h) + stats.zscore(x, ddof=1) * p.b[0] + p.b[1],
            )
        ],
        lambda p: [norm(p.top), -np.log(p.top), norm(p.b)],
        {
            "functions": {"saturating": saturating},
            "constraints": {"top": "lower=0"},
            "start": {"b": np.zeros(4)},
        },
    ),
}
