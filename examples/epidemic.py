"""Daily case counts of an SEIR epidemic, in which a lockdown on day 30 cuts transmission."""

import numpy as np

import cobnut as cn

truth = {"r0": 2.8, "cut": 0.7, "seeds": 15.0, "dispersion": 25.0}
POPULATION, LOCKDOWN, INCUBATION, ILLNESS = 1e6, 30.0, 4.0, 5.0


def change(t, people, params):
    r0, cut = params
    susceptible, exposed, infectious, _ = people
    infections = r0 / ILLNESS * (1 - cut if t > LOCKDOWN else 1) * susceptible * infectious / POPULATION
    onsets = exposed / INCUBATION
    return [-infections, infections - onsets, onsets - infectious / ILLNESS, onsets]


def daily_cases(r0, cut, seeds, day):
    start = [POPULATION - seeds, seeds, 0, 0]
    people = cn.cvode(change, start, np.append(0, day), (r0, cut), breakpoints=[LOCKDOWN], atol=1e-6)
    return np.diff(people[:, 3])


day = np.arange(1, 71)
expected = daily_cases(truth["r0"], truth["cut"], truth["seeds"], day)
size = truth["dispersion"]
cases = np.random.default_rng(1).negative_binomial(size, size / (size + expected))

model = cn.Model(
    """
    cases ~ neg_binomial_2(mu, dispersion)
    mu <- daily_cases(r0, cut, seeds, day)
    r0 ~ dlnorm(1, 0.3)
    cut ~ dbeta(2, 2)
    seeds ~ dlnorm(2, 1)
    dispersion ~ dlnorm(3, 1)
    """,
    {"cases": cases, "day": day},
    functions={"daily_cases": daily_cases},
)
fit = cn.nuts(model, n_samples=500, seed=1)
print(cn.precis(fit))
print("\nsimulated with", truth)
