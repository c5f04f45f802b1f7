"""One planet on a Keplerian orbit, from radial velocities of two spectrographs."""

import numpy as np

rng = np.random.default_rng(11)
labels = ["P", "K", "secosw", "sesinw", "M0", "gamma_a", "gamma_b", "logjit"]


def solve_kepler(M, e, tol=1e-10):
    E = M + e * np.sin(M)
    for _ in range(50):
        dE = (E - e * np.sin(E) - M) / (1.0 - e * np.cos(E))
        E -= dE
        if np.max(np.abs(dE)) < tol:
            break
    return E


def rv_model(theta, t, inst):
    P, K, secosw, sesinw, M0 = theta[:5]
    gammas = theta[5:7]
    e = secosw**2 + sesinw**2
    w = np.arctan2(sesinw, secosw)
    M = np.mod(2 * np.pi * t / P + M0, 2 * np.pi)
    E = solve_kepler(M, e)
    nu = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
    return K * (np.cos(nu + w) + e * np.cos(w)) + gammas[inst]


def lnprior(theta):
    P, K, secosw, sesinw, M0, g1, g2, logjit = theta
    if not (17.0 < P < 19.0 and 0 < K < 100 and 0 < M0 < 2 * np.pi):
        return -np.inf
    if abs(g1) > 50 or abs(g2) > 50:
        return -np.inf
    if secosw**2 + sesinw**2 >= 0.9:
        return -np.inf
    if logjit < -3 or logjit > 3:
        return -np.inf
    return -np.log(P)


def lnlike(theta, t, rv, err, inst):
    s2 = err**2 + np.exp(2 * theta[-1])
    resid = rv - rv_model(theta, t, inst)
    return -0.5 * np.sum(resid**2 / s2 + np.log(2 * np.pi * s2))


def log_prob(theta, t, rv, err, inst):
    lp = lnprior(theta)
    if not np.isfinite(lp):
        return -np.inf
    return lp + lnlike(theta, t, rv, err, inst)


p0 = np.array([18.2, 24.0, 0.45, 0.35, 2.0, -3.0, 6.0, 0.7])
t = np.sort(rng.uniform(-150, 150, 80))
inst = (t > 20).astype(int)
err = rng.uniform(1.5, 3.0, t.size)
rv = rv_model(p0, t, inst) + rng.normal(0, np.hypot(err, 2.0))
args = (t, rv, err, inst)
