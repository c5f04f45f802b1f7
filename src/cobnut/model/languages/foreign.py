"""What to say about the idioms of R, JAGS and brms that `~` lines do not have."""

from cobnut.model.errors import ModelError
from cobnut.model.languages.syntax import Span

_ALL_ROWS = "A line is about all rows at once: write mu <- a + b * x, or sum(X[i, ] * b) within each row."
_ADVICE = {
    "sapply lapply mapply vapply apply Reduce function": (
        "R's {} is not available, as a model has no loops or functions of its own.",
        f"{_ALL_ROWS} For anything else, pass a Python function with functions=.",
    ),
    "for while": (
        "A model has no {} loops, apart from the steps of a series, as in u[t] ~ dnorm(u[t - 1], s).",
        f"{_ALL_ROWS} Write a[id] ~ ... for a prior on each level.",
    ),
    "if": ("A model has no {} statements.", "Use ifelse(test, yes, no), or y | test ~ ... for some rows."),
    "offset": ("{}() is for formulas.", "Just add the term, as in log(rate) <- a + log(exposure)."),
    "weights": ("{}() is for formulas.", "For weights, write y ~ weighted(dnorm(mu, sigma), w)."),
    "inprod": ("{} is JAGS's.", "Write X %*% b, or sum(X[i, ] * b)."),
    "ilogit": ("{} is JAGS's.", "Write inv_logit."),
    "equals": ("{} is JAGS's.", "Write a == b."),
    "dbin": ("{} is JAGS's, and takes the probability first.", "For dbin(p, n), write dbinom(n, p)."),
    "dcat": ("{} is JAGS's.", "Write dcategorical(p), where p sums to one."),
    "ddirch ddirich": ("{} is JAGS's.", "Write dirichlet(alpha)."),
    "dmulti": ("{} is JAGS's.", "For dmulti(p, n), write dmultinom(n, p)."),
    "dnegbin": ("{} is JAGS's.", "For dnegbin(p, r), write dnbinom(r, p)."),
    "dmnorm": ("{} is JAGS's, and takes a precision.", "For dmnorm(m, Q), write multi_normal(m, solve(Q))."),
    "dwish": ("{} is JAGS's, and takes an inverse scale.", "For dwish(R, k), write wishart(k, solve(R))."),
    "dweib": ("{} is JAGS's, and takes a rate.", "For dweib(v, lambda), write dweibull(v, lambda^(-1 / v))."),
    "ddexp": ("{} is JAGS's, and takes a rate.", "For ddexp(mu, tau), write dlaplace(mu, 1 / tau)."),
    "T": ("{}(lower, upper) is JAGS's.", "Write T[lower, upper], with square brackets."),
    "dinterval": ("{} is JAGS's.", "Write y ~ censored(dweibull(k, s), right=is_censored)."),
}  # fmt: skip
_ADVICE_ON = {name: said for names, said in _ADVICE.items() for name in names.split()}
OTHER_ARGUMENTS = {"dt": "For JAGS's dt(mu, tau, k), write student_t(k, mu, 1 / sqrt(tau))."}


def no_loops(span: Span) -> ModelError:
    reason, advice = _ADVICE_ON["for"]
    return ModelError(reason.format("for"), span, advice)


def refusal(name: str, span: Span) -> ModelError | None:
    reason, advice = _ADVICE_ON.get(name, ("", ""))
    return ModelError(reason.format(name), span, advice) if reason else None
