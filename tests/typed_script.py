"""A user's script, which is checked and never run. Each wrong line says which error it must get.

mypy reports an `ignore` that it did not need, so a wrong line that passes fails the check too.
"""

from typing import assert_type

import numpy as np
from matplotlib.figure import Figure

import cobnut as cn
from cobnut import precis


def log_post(theta: np.ndarray, y: np.ndarray) -> float:
    return float(np.sum(cn.dist.normal(theta[0], sd=1).logpdf(y)))


y = np.zeros(3)
data = {"y": y, "g": ["a", "b", "a"]}
model = cn.Model("y ~ dnorm(a, 1); a ~ dnorm(0, 1)", data, start={"a": 0.5}, levels={"g": ["b", "a"]})
fit = cn.nuts(model, n_samples=500, seed=1)
estimate = cn.quap(model)

assert_type(fit, cn.Fit)
assert_type(estimate, cn.Estimate)
assert_type(cn.nuts(log_post, [0.0], data=y, keep="a", n_threads=2), cn.Fit)
start = {"s": cn.positive(1.0), "a": 0.0}
assert_type(cn.nuts(log_post, start, args=(y,)), cn.Fit)
assert_type(cn.metropolis(log_post, y, data=y, proposals=cn.proposals.normal(0.1)), cn.Fit)
assert_type(cn.mle(log_post, [0.0], data=y, lower=[0]), cn.Estimate)
assert_type(cn.compile(log_post, [0.0], data=y).value([1.0]), float)
assert_type(cn.load("fit.nc"), cn.Fit | cn.Estimate)
assert_type(cn.lm("y ~ g", data).r_squared, float)

assert_type(fit.draws, np.ndarray)
assert_type(fit["a"], np.ndarray)
assert_type(fit.divergent, np.ndarray)
assert_type(fit.convergence.rhat, np.ndarray)
assert_type(fit.discard(10).sample(), cn.Draws)
assert_type(fit.diagnose().ok, bool)
assert_type(fit.plot("a"), Figure)
assert_type(estimate.sd, np.ndarray)
assert_type(cn.plots.forest({"a": fit, "b": estimate}, prob=0.5, ax=Figure()), Figure)
assert_type(cn.plots.distribution(cn.dist.dgamma(2, 1)), Figure)
fit.report("fit.html", title="A title")

assert_type(precis(fit, pars=["a"]), cn.Table)
assert_type(cn.precis(data).to_csv(), str)
assert_type(cn.compare(a=fit, b=estimate, method="psis"), cn.Table)
assert_type(cn.waic(fit).se, float)
assert_type(cn.sim(cn.prior(model), data, summary=True, prob=0.5), cn.Table)
assert_type(cn.fit_many(model, [data, data], seed=1).table("a"), cn.Table)
assert_type(cn.calibrate(model, 50).ok, bool)
cn.link(fit, data, n=None).mean(axis=0)

cn.nutz(model)  # type: ignore[attr-defined]
cn.nuts(model, n_sample=500)  # type: ignore[call-arg]
cn.nuts(model, n_samples="many")  # type: ignore[arg-type]
cn.nuts(model, checkpiont="run")  # type: ignore[call-arg]
cn.nuts("y ~ dnorm(0, 1)")  # type: ignore[arg-type]
cn.mle(log_post, [0.0], lowr=[0])  # type: ignore[call-arg]
cn.Model(data)  # type: ignore[arg-type]
cn.plots.tracee(fit)  # type: ignore[attr-defined]
cn.plots.trace(estimate)  # type: ignore[arg-type]
cn.proposals.normall(0.1)  # type: ignore[attr-defined]
cn.proposals.normal(scale=0.1)  # type: ignore[call-arg]
cn.dist.normall(0, 1)  # type: ignore[attr-defined]
cn.dist.normal(0, sigma=1)  # type: ignore[call-arg]
cn.waic(model)  # type: ignore[arg-type]
cn.sim(fit, sumary=True)  # type: ignore[call-overload]
print(fit.drawz)  # type: ignore[attr-defined]
fit.plot(parameters="a")  # type: ignore[call-arg]
fit.report("fit.html", titel="A title")  # type: ignore[call-arg]
