"""Six posteriors of the suite as `~` lines, and the map from their parameters to the functions'."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logit

import cobnut as cn


class SuiteModel(NamedTuple):
    text: str
    parts: Callable
    prepare: Callable = dict

    def model(self, data):
        return cn.Model(self.text, self.prepare(data))

    def coordinates(self, p):
        """From parameters by name, which may have leading axes of draws."""
        parts = self.parts(p)
        leading = min(np.ndim(value) for value in p.values())
        return np.concatenate(
            [x if np.ndim(x) > leading else np.asarray(x)[..., None] for x in parts], axis=-1
        )


def _standardised(effects, mean, scale):
    return (effects - mean[..., None]) / scale[..., None]


def _long_form(data):
    item, person = np.indices(data["y"].shape)
    return {"y": data["y"].ravel(), "item": item.ravel(), "person": person.ravel()}


SUITE_MODELS = {
    "seed_linear": SuiteModel(
        """
        y ~ dnorm(b0 + b1 * x, sd)
        c(b0, b1) ~ dnorm(0, 100)
        sd ~ dgamma(1, 1/100)
        """,
        lambda p: [p["b0"], p["b1"], np.log(p["sd"])],
    ),
    "eight_schools": SuiteModel(
        """
        y ~ dnorm(theta, sigma)
        vector[J]:theta ~ dnorm(mu, tau)
        mu ~ dnorm(0, 5)
        tau ~ dcauchy(0, 5)
        """,
        lambda p: [_standardised(p["theta"], p["mu"], p["tau"]), p["mu"], np.log(p["tau"])],
    ),
    "diamonds": SuiteModel(
        """
        Y ~ dnorm(intercept + X %*% b, sigma)
        b ~ dnorm(0, 1)
        intercept ~ dstudent(3, 8, 10)
        sigma ~ dstudent(3, 0, 10)
        """,
        lambda p: [p["b"], p["intercept"], np.log(p["sigma"])],
        lambda data: {"Y": data["Y"], "X": data["X"][:, 1:] - data["X"][:, 1:].mean(axis=0)},
    ),
    "radon": SuiteModel(
        """
        log_radon ~ dnorm(alpha[county] + b_u * log_uppm + b_floor * floor_measure, sd_y)
        alpha[county] ~ dnorm(mu, sd_county)
        c(b_u, b_floor, mu) ~ dnorm(0, 10)
        c(sd_county, sd_y) ~ dnorm(0, 1)
        """,
        lambda p: [
            _standardised(p["alpha"], p["mu"], p["sd_county"]),
            *(p["b_u"], p["b_floor"], p["mu"], np.log(p["sd_county"]), np.log(p["sd_y"])),
        ],
    ),
    "irt_2pl": SuiteModel(
        """
        y ~ dbern(p)
        logit(p) <- exp(log_a[item]) * (ability[person] - b[item])
        ability[person] ~ dnorm(0, scales[1])
        log_a[item] ~ dnorm(0, scales[2])
        b[item] ~ dnorm(mu_b, scales[3])
        mu_b ~ dnorm(0, 5)
        scales ~ dcauchy(0, 2)
        """,
        lambda p: [p["ability"], p["log_a"], p["b"], p["mu_b"], np.log(p["scales"])],
        _long_form,
    ),
    "gauss_mix": SuiteModel(
        """
        y ~ mixture(weight, dnorm(mu[1], sigma[1]), dnorm(mu[2], sigma[2]))
        ordered[2]:mu ~ dnorm(0, 2)
        sigma ~ dnorm(0, 2)
        weight ~ dbeta(5, 5)
        """,
        lambda p: [p["mu"][..., 0], np.log(np.diff(p["mu"])), np.log(p["sigma"]), logit(p["weight"])],
    ),
}
