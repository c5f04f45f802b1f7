"""The course's data and models, and small simulated ones like them."""

from functools import cache

import numpy as np
import pandas as pd
from shared_files import SHARED

import cobnut as cn

HOWELL_MODEL = """
    weight ~ dnorm(mu, sd)
    mu <- intercept + beta * height
    intercept ~ dnorm(0, 10)
    beta ~ dnorm(0, 10)
    sd ~ dexp(1)
"""
LINE_MODEL = """
    y ~ dnorm(mu, sigma)
    mu <- a + b * x
    a ~ dnorm(0, 10)
    b ~ dnorm(0, 10)
    sigma ~ dexp(1)
"""
GROUPS_MODEL = """
    y ~ dnorm(mu, sigma)
    mu <- a[town] + b * x
    a[town] ~ dnorm(a_bar, tau)
    a_bar ~ dnorm(0, 5)
    b ~ dnorm(0, 5)
    tau ~ dexp(0.5)
    sigma ~ dexp(1)
"""
TOWNS = ["Aber", "Bryn", "Caer", "Dol", "Erw", "Fron", "Glyn", "Hafod"]


def course_table(name):
    return pd.read_csv(SHARED / "course" / f"{name}.csv", sep=";")


def adults():
    return course_table("Howell1").query("age > 18")


def line_data(n=200):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, n)
    return {"x": x, "y": rng.normal(1 + 2 * x, 0.5)}


def groups_data():
    rng = np.random.default_rng(0)
    town, x = np.arange(160) % len(TOWNS), rng.normal(size=160)
    return {"town": np.array(TOWNS)[town], "x": x, "y": rng.normal(rng.normal(3, 2, 8)[town] + x, 0.5)}


@cache
def line_fit():
    return cn.nuts(cn.Model(LINE_MODEL, line_data()), seed=1)


@cache
def line_quap():
    return cn.quap(cn.Model(LINE_MODEL, line_data()))


@cache
def groups_fit():
    return cn.nuts(cn.Model(GROUPS_MODEL, groups_data()), seed=1)


def made_up_fit(variables, n_samples=500, n_chains=4, **fields):
    """Independent normal draws, column k with mean k, for tests that need no sampler."""
    from cobnut.results.fit import Fit
    from cobnut.target.variables import Variables

    variables = Variables(variables)
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(n_samples, n_chains, variables.size)) + np.arange(variables.size)
    defaults = {"method": "metropolis", "seed": 7, "stats": {"lp": rng.normal(size=(n_samples, n_chains))}}
    return Fit(draws=draws, variables=variables, **defaults | fields)
