"""`scipy.integrate.quad`: Gauss-Legendre rules of two orders, on intervals halved until they agree."""

import itertools
from typing import Any

import numpy as np

from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import differs_from_python, reject, stop_gradient
from cobnut.library.arguments import as_tuple

_COARSE, _FINE = np.polynomial.legendre.leggauss(11), np.polynomial.legendre.leggauss(21)
_NODES = (np.concatenate([_COARSE[0], _FINE[0]]) + 1) / 2
_WEIGHTS = np.concatenate([np.zeros(11), _FINE[1]]) / 2
_ERROR_WEIGHTS = np.concatenate([-_COARSE[1], _FINE[1]]) / 2
_INTERVALS_PER_LIMIT = 20  # SciPy extrapolates, and so needs fewer


def _on_unit_interval(f: Any, a: Any, b: Any) -> Any:
    """The integrand for u from 0 to 1. Its nodes crowd towards the ends, which tames singularities there."""
    below, above = np.sign(a) * np.isinf(a), np.sign(b) * np.isinf(b)
    origin, is_open = np.where(np.isinf(a), np.where(np.isinf(b), 0.0, b), a)[()], np.isinf(a) | np.isinf(b)

    def integrand(u: Any) -> Any:
        share, rest, density = u * u * (3 - 2 * u), (1 - u) ** 2 * (1 + 2 * u), 6 * u * (1 - u)
        x, stretch = a + (b - a) * share if u < 0.5 else b - (b - a) * rest, b - a
        if is_open:
            x, stretch = (
                origin + above * share / rest + below * rest / share,
                above / rest**2 - below / share**2,
            )
        return f(x) * stretch * density

    return integrand


def _integrate(integrand: Any, epsabs: Any, epsrel: Any, limit: int) -> tuple[Any, Any]:
    pending = [(0.0, 1.0)]
    total = error = mass = 0.0
    for _ in range(_INTERVALS_PER_LIMIT * limit):
        start, width = pending.pop()
        values = np.vectorize(integrand, otypes=[float])(start + width * _NODES)
        estimate, doubt = width * (values @ _WEIGHTS), stop_gradient(width * abs(values @ _ERROR_WEIGHTS))
        mass = max(mass, stop_gradient(width * (np.abs(values) @ _WEIGHTS)))
        # A tiny integral is usually about to be logged, so its digits matter more than epsabs says.
        if doubt > max(epsrel * mass, 1e-6 * epsabs * min(mass, 1.0)) and width > 1e-12:
            pending.append((start + width / 2, width / 2))
            pending.append((start, width / 2))
        else:
            total, error = total + estimate, error + doubt
        if not pending:
            return total, error
    return reject("an integral did not converge")


@substitute("scipy.integrate.quad")
def _quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
    limit: int = 50,
    points: Any = None,
) -> tuple[Any, Any]:
    differs_from_python(max(epsabs, epsrel) ** 0.5)
    extra = as_tuple(args)
    inner = (
        []
        if points is None
        else list(np.sort(np.clip(points, min(a, b), max(a, b)) * np.sign(b - a)) * np.sign(b - a))
    )
    total = error = 0.0
    for low, high in itertools.pairwise([a, *inner, b]):
        part = _integrate(_on_unit_interval(lambda x: func(x, *extra), low, high), epsabs, epsrel, limit)
        if low != high or np.isfinite(part[0]):  # an empty span is zero, even at a pole
            total, error = total + part[0], error + part[1]
    return total, error


@substitute("scipy.integrate.dblquad")
def _dblquad(
    func: Any,
    a: Any,
    b: Any,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
) -> Any:
    def across(x: Any) -> Any:
        low, high = gfun(x) if callable(gfun) else gfun, hfun(x) if callable(hfun) else hfun
        return _quad(func, low, high, (x, *args), epsabs=epsabs, epsrel=epsrel)[0]

    return _quad(across, a, b, epsabs=epsabs, epsrel=epsrel)


@substitute("scipy.integrate.fixed_quad")
def _fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: int = 5) -> tuple[Any, None]:
    nodes, weights = np.polynomial.legendre.leggauss(n)
    return (b - a) / 2 * np.sum(weights * func((b - a) * (nodes + 1) / 2 + a, *args), axis=-1), None
