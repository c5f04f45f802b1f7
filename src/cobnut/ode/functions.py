"""The user's equations as C functions, so that the drivers need compiling only once for each machine."""

from typing import NamedTuple

import numpy as np

from cobnut.compiler.runtime.intrinsics import as_callback, call_native, floats_at, reject
from cobnut.library.signatures import Closed, Numeric, Vector


class OdeFunctions(NamedTuple):
    """Addresses. Each function takes t, then pointers to y, yp and its other vectors, then `context`."""

    value: int
    jvp: int
    vjp: int
    context: int
    n_parameters: int

    def _call(self, address: int, *arguments: Numeric) -> None:
        if call_native(address, *arguments, self.context) != 0:
            reject("the solver failed: its equations have no value")

    def __call__(self, t: float, y: Vector, yp: Vector) -> Vector:
        out = np.empty(len(y))
        self._call(self.value, 1.0 * t, y, yp, out)
        return out

    def along(
        self, t: float, y: Vector, yp: Vector, dt: float, dy: Vector, dyp: Vector, dp: Vector
    ) -> Vector:
        """The derivative along a change of t, y, yp and the parameters."""
        out = np.empty(len(y))
        self._call(self.jvp, 1.0 * t, 1.0 * dt, y, yp, dy.copy(), dyp.copy(), dp.copy(), out)
        return out

    def pull(self, t: float, y: Vector, yp: Vector, cotangent: Vector) -> Vector:
        """The cotangent of y, followed by that of the parameters."""
        out = np.empty(len(y) + self.n_parameters)
        self._call(self.vjp, 1.0 * t, y, yp, cotangent.copy(), out)
        # A state that is still zero has no sensitivity for an infinite slope to act on, as in forward mode.
        out[: len(y)] = np.where((y == 0) & ~np.isfinite(out[: len(y)]), 0.0, out[: len(y)])
        return out


class DaeFunctions(OdeFunctions):
    pass


def expose(closed: Closed, is_dae: bool, n: int, p: Vector, others: Vector, with_vjp: bool) -> OdeFunctions:
    """`closed(t, y, p, others)`, or for a DAE `closed(t, y, yp, p, others)`."""
    at_p = 2 + is_dae

    def arguments(t: float, y: int, yp: int) -> tuple[Numeric, ...]:
        return t, *[floats_at(state, n).copy() for state in (y, yp)[: 1 + is_dae]], p, others

    def value(t: float, y: int, yp: int, out: int) -> None:
        floats_at(out, n)[:] = closed(*arguments(t, y, yp))

    def jvp(t: float, dt: float, y: int, yp: int, dy: int, dyp: int, dp: int, out: int) -> None:
        tangents = {0: dt, 1: floats_at(dy, n), 2: floats_at(dyp, n), at_p: floats_at(dp, len(p))}
        floats_at(out, n)[:] = closed.jvp(arguments(t, y, yp), tangents)

    def vjp(t: float, y: int, yp: int, cotangent: int, out: int) -> None:
        both = floats_at(out, n + len(p))
        both[:n], both[n:] = closed.vjp(arguments(t, y, yp), floats_at(cotangent, n), (1, at_p))

    address, context = as_callback(value, float, int, int, int)
    return (DaeFunctions if is_dae else OdeFunctions)(
        address,
        as_callback(jvp, float, float, *[int] * 6)[0],
        as_callback(vjp, float, *[int] * 4)[0] if with_vjp else 0,
        context,
        len(p),
    )
