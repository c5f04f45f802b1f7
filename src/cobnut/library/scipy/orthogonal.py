"""Special functions of a whole order, by their recurrences or through those of any order."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import refuse_unless
from cobnut.library.signatures import Numeric

# The polynomial of degree k + 1, from x and those of degrees k and k - 1.
Recurrence = Callable[[int, Numeric, Numeric, Numeric], Numeric]
POLYNOMIALS: dict[str, Recurrence] = {
    "eval_legendre": lambda k, x, last, before: ((2 * k + 1) * x * last - k * before) / (k + 1),
    "eval_chebyt": lambda k, x, last, before: min(k + 1, 2) * x * last - before,
    "eval_chebyu": lambda k, x, last, before: 2 * x * last - before,
    "eval_hermite": lambda k, x, last, before: 2 * x * last - 2 * k * before,
    "eval_hermitenorm": lambda k, x, last, before: x * last - k * before,
    "eval_laguerre": lambda k, x, last, before: ((2 * k + 1 - x) * last - k * before) / (k + 1),
}


def _orders(n: Numeric) -> np.ndarray:
    orders = np.asarray(n)
    if orders.dtype.kind != "i":
        raise CompileError("The order of this function must be an integer in compiled code.")
    refuse_unless(np.all(orders >= 0), "The order of this function must not be negative in compiled code.")
    return orders


def _by_recurrence(following: Recurrence) -> Callable[[Numeric, Numeric], Numeric]:
    def evaluate(n: Numeric, x: Numeric, /) -> Numeric:
        orders, x = _orders(n), np.asarray(x, dtype=float)
        shape = np.broadcast_shapes(orders.shape, x.shape)
        last, before = np.ones(shape)[()], np.zeros(shape)[()]
        for k in range(np.max(orders, initial=0)):
            last, before = np.where(k < orders, following(k, x, last, before), last)[()], last
        return last

    return evaluate


for _name, _recurrence in POLYNOMIALS.items():
    substitute(f"scipy.special.{_name}")(_by_recurrence(_recurrence))
substitute("scipy.special.kn")(lambda n, x, /: special.kv(_orders(n), x))
substitute("scipy.special.yn")(lambda n, x, /: special.yv(_orders(n), x))


@substitute("scipy.special.spherical_jn")
def _spherical_jn(n: Numeric, z: Numeric) -> Numeric:
    """Near zero, the series keeps the derivatives finite."""
    n, z = _orders(n), np.asarray(z, dtype=float)
    size, first = np.abs(z), math.sqrt(math.pi) / 2 * (z / 2) ** n * special.rgamma(n + 1.5)
    beyond = np.where(z < 0, 1 - 2 * (n % 2), 1) * np.sqrt(math.pi / 2 / size) * special.jv(n + 0.5, size)
    return np.where(size < 1e-4, first * (1 - z * z / (4 * n + 6)), beyond)
