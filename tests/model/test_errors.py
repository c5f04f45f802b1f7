import contextlib
import random

import numpy as np
import pytest
from model_gallery import GALLERY

import cobnut as cn
from cobnut.model.languages.tilde import tokenise

SMALL = {
    "weight": [1.0, 2.0, 3.0, 4.0], "height": [1.0, 0.0, 2.0, 5.0], "id": [3, 7, 40, 3], "short": [1.0, 2.0],
    "k": [1, 2.5, 3, 1], "wins": [1, 5, 0, 9], "n": [4, 4, 4, 4], "gappy": [1, None, 2, np.nan],
    "name": ["a", "b", "", "a"], "sex": ["f", "m", "m", "f"], "b": [0.1, 0.2, 0.3, 0.4], "row": [2, 1, 4, 3],
    "ragged": [[1], [1, 2]], "K": np.eye(2), "zero_based": [0, 1, 1, 0], "empty": [],
    "far": [1, 2, np.inf, 0],
}  # fmt: skip


def test_an_error_has_the_line_a_caret_and_the_cause():
    with pytest.raises(cn.ModelError) as caught:
        cn.Model("\n  weight ~ dnorm(mu, 1)\n  mu <- a * hieght\n  a ~ dnorm(0, 1)", SMALL)
    assert str(caught.value) == (
        "'hieght' is not a column of the data, and no line gives it a prior or defines it.\n"
        "  line 3\n"
        "    mu <- a * hieght\n"
        "              ^^^^^^\n"
        "Did you mean 'height'? If it is a parameter, give it a prior, such as hieght ~ dnorm(0, 1)."
    )


@pytest.mark.parametrize(
    ("text", "marked", "message"),
    [
        ("wieght ~ dnorm(a, 1)", "wieght", "Did you mean 'weight'"),
        ("weight ~ dnorm(a, 1); hieght ~ dnorm(a, 1)", "hieght", "Did you mean 'height'"),
        ("q ~ dnorm(a, 1)", "q", "not a column"),
        ("weight ~ dnorm(a, sigma)", "sigma", "give it a prior"),
        ("weight ~ dnrom(a, 1)", "dnrom(a, 1)", "Did you mean 'dnorm'"),
        ("weight ~ a + height", "a + height", "not a distribution"),
        ("weight ~ dnorm(lgo(a), 1)", "lgo(a)", "no function 'lgo'"),
        ("weight ~ dnorm(u, 1); u <- v + a; v <- u", "u", "u needs v needs u"),
        ("weight ~ dnorm(u, 1); u ~ dnorm(u, 1)", "u", "depends on itself"),
        ("weight ~ dnorm(a, 1, 2)", "2", r"too many[\s\S]*dnorm\(mean, sd\)"),
        ("weight ~ dnorm(a)", "dnorm(a)", "needs two arguments"),
        ("wins ~ dbinom(prob=a)", "dbinom(prob=a)", "needs its argument 'size'"),
        ("wins ~ dbinom(a)", "dbinom(a)", "prob or logit"),
        ("weight ~ dnorm(a, sdd=1)", "dnorm(a, sdd=1)", "no argument 'sdd'"),
        ("weight ~ dnorm(exp(a, 2), 1)", "exp(a, 2)", "takes 1 argument, not 2"),
        (
            "weight ~ dnorm(a * height + short, 1)",
            "short",
            "short is of length 2, but a . height is of length 4",
        ),
        ("weight ~ dnorm(a * short, 1)", "a * short", "length 2, but weight is of length 4"),
        ("weight ~ dnorm(g, a); g[id] ~ dnorm(0, 1)", "g", r"write g\[id\]"),
        ("weight ~ dnorm(g, a); g[row] ~ dnorm(0, 1)", "g", "order of its levels"),
        ("k ~ dpois(a)", "k", r"k has values .* in row 2[\s\S]*2\.5"),
        ("wins ~ dbinom(n, a)", "wins", r"in rows 2, 4[\s\S]*5, where .* from 0 to 4"),
        ("wins ~ dbinom(k, a)", "k", "whole number.* 2.5 in row 2"),
        ("height ~ dlnorm(a, 1)", "height", "in row 2"),
        ("height ~ dgamma(a, 1)", "height", "in row 2"),
        ("far ~ dnorm(a, 1)", "far", "in row 3"),
        ("wins ~ dordlogit(0, a)", "wins", "in row 3"),
        ("sex ~ dordlogit(0, a)", "sex", "order of its categories"),
        ("weight ~ dnorm(a, height)", "height", "positive here, but is 0 in row 2"),
        ("weight ~ dnorm(a, 1); u ~ dunif(2, 1)", "dunif(2, 1)", "outside the range"),
        ("weight ~ dnorm(a * gappy, 1)", "gappy", "gappy has missing values in rows 2, 4"),
        ("weight ~ dnorm(a * (gappy > 1), 1)", "gappy", "missing values in rows 2, 4"),
        ("weight | height < 5 ~ dnorm(a * gappy, 1)", "gappy", r"missing values in row 2\."),
        ("weight ~ dnorm(a[name], 1)", "name", "missing values in row 3"),
        ("gappy ~ dpois(a); k ~ dnorm(a * gappy, 1)", "gappy", r"rows 2, 4[\s\S]*Only a continuous"),
        ("weight ~ dnorm(a * log(height - 1), 1)", "log(height - 1)", "not a number in row 2"),
        ("weight ~ dnorm(a * sex, 1)", "sex", "is text, such as 'f'"),
        ("weight ~ dnorm(a * (sex == 'F'), 1)", "'F'", "is never 'F'"),
        ("weight ~ dnorm(a + b * height, 1); b ~ dnorm(0, 1)", "b", "a column of that name too"),
        ("weight ~ dnorm(gappy * height, a); gappy ~ dnorm(0, 1)", "gappy", "a column of that name too"),
        ("weight ~ dnorm(b[id], 1); b[id] ~ dnorm(a, 1)", "b", "a column of that name too"),
        ("weight ~ dnorm(a[id] + a[2], 1)", "2", r"no level 2[\s\S]*3, 7, 40"),
        (
            "weight ~ dnorm(a * short[zero_based], 1)",
            "zero_based",
            r"index 0 in rows 1, 4[\s\S]*count from 1",
        ),
        (
            "weight ~ dnorm(g[id], 1); g[id] ~ dnorm(a * height, 1)",
            "height",
            "one value for each level of id",
        ),
        ("weight ~ dnorm(a, 1); a ~ dnorm(0, 2)", "a", "has a prior already"),
        ("weight ~ dnorm(u, 1); u <- a; u ~ dnorm(0, 2)", "u", "defined from parameters"),
        ("weight ~ dnorm(a, 1); weight | id == 3 ~ dexp(a)", "weight | id == 3 ~ dexp(a)", "same rows"),
        ("weight | a > 0 ~ dnorm(a, 1)", "a > 0", "no parameters in it"),
        ("weight ~ dnorm(sum(K * K) * a, 1)", "K * K", "ambiguous"),
        ("weight ~ dnorm(a * ragged, 1)", "ragged", "not all of one length"),
        ("short ~ multi_normal(a, append_col(short, 3))", "append_col(short, 3)", "must be a symmetric"),
        ("weight ~ dnorm(a[sex] + a['x'], 1)", "'x'", "no level 'x'"),
        ("empty ~ dnorm(a, 1)", "empty", "no rows"),
        ("weight ~ dnorm(a, 1); vector[1e12]:u ~ dnorm(0, 1)", "1e12", "A size must be"),
        ("weight ~ dnorm(a, 1) height", "height", "Expected an operator"),
        ("weight ~ dnorm(a, 1\nu <- 1", "dnorm", "never closed"),
        ("weight ~ dnorm(a * d$height, 1)", "$", "Name the column alone"),
        ("weight ~ dnorm(__import__('os'), a)", "__import__('os')", "no function"),
        ("weight ~ dnorm(" + "(" * 500 + "a" + ")" * 500 + ", 1)", "(", "nested more than"),
    ],
)
def test_a_mistake_is_pointed_at(text, marked, message):
    with pytest.raises(cn.ModelError, match=message) as caught:
        cn.Model(f"{text}\na ~ dnorm(0, 1)", SMALL)
    assert str(caught.value.span) == marked


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": {"sigam": 1}}, "start has 'sigam'.* Did you mean 'sigma'"),
        ({"start": {"sigma": -1}}, "must be positive"),
        ({"start": [1]}, "start must be a dict"),
        ({"constraints": {"sigma": "lowr=0"}}, "not a constraint"),
        ({"constraints": {"sigma": "upper=0"}}, "No value of sigma"),
        ({"functions": {"f": 1}}, "not a function"),
        ({"data": [1, 2]}, "data must be a dict"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cn.Model("weight ~ dnorm(0, sigma); sigma ~ dexp(1)", **({"data": SMALL} | options))


def test_a_discrete_parameter_is_refused_by_gradient_methods():
    model = cn.Model("weight ~ dnorm(m, 1)\nm ~ dpois(3)", SMALL)
    with pytest.raises(ValueError, match=r"nuts .* discrete parameter 'm'[\s\S]*line 2"):
        model.target.require_continuous("nuts")


def damaged(text, spare, chance):
    pieces, end = [], 0
    for token in tokenise(text):
        pieces += [text[end : token.span.start], text[token.span.start : token.span.end]]
        end = token.span.end
    for _ in range(chance.choice([1, 1, 2])):
        k = chance.randrange(1, len(pieces), 2)
        alike = [word for word in spare if word[0].isalnum() == pieces[k][:1].isalnum()]
        pieces[k] = chance.choice(["", chance.choice(spare), *chance.choices(alike, k=5)])
    return "".join(pieces)


@pytest.mark.parametrize("count", [600, pytest.param(20_000, marks=pytest.mark.slow)])
def test_damaged_models_give_only_model_errors(count):
    chance, cases = random.Random(count), list(GALLERY.values())
    spare = sorted(
        {str(token.span) for case in cases for token in tokenise(case.text)} | {"1e400", "0.5", "''"}
    )
    accepted = 0
    for _ in range(count):
        case = chance.choice(cases)
        with contextlib.suppress(cn.ModelError):
            str(case._replace(text=damaged(case.text, spare, chance)).model())
            accepted += 1
    assert 0 < accepted < count
