"""The error function and the normal cdf, written out for vector lanes. The polynomials are Chebyshev fits."""

import math

from cobnut.compiler.backend.elementary import polynomial
from cobnut.compiler.ir.emit import apply, select
from cobnut.compiler.ir.nodes import Value

_CENTRE = 3.75
# (1 + 2x) erfcx(x), in powers of (x - centre) / (x + centre)
_SCALED_TAIL = (
    1.2375126308378275, -0.14024059858554702, 0.003585415485479575, 0.08227673849014977,
    -0.10880393014246645, 0.09230432116025894, -0.05869339857631061, 0.028362277420377335,
    -0.00974657968596217, 0.001755625843431864, 0.000293714390578856, -0.00029015404203352704,
    5.164649341002877e-05, 2.2384138525656757e-05, -1.1437980374495534e-05, -9.733875167494142e-07,
    1.7419011945194367e-06, -5.741076073013916e-08, -2.4851108650210706e-07, 2.3398534313040898e-08,
    3.195398612057818e-08, -3.798189797736207e-09, -2.618520156503145e-09, 3.2052623379289157e-10,
)  # fmt: skip
# erf(x) / x below one half, in powers of x squared
_CORE = (
    1.1283791670955126, -0.37612638903183476, 0.11283791670925353, -0.026866170632887928,
    0.00522397737302147, -0.0008548297753674966, 0.00012053335124353741, -1.4845849259707869e-05,
    1.4725865480556744e-06,
)  # fmt: skip


def _scaled_tail(x: Value) -> Value:
    """erfcx, for x that is not negative."""
    return polynomial(1 - 2 * _CENTRE / (x + _CENTRE), _SCALED_TAIL) * (0.5 / (x + 0.5))


def _erfc(x: Value) -> Value:
    tail = _scaled_tail(abs(x)) * apply("decay", x * x)
    return select(x < 0.0, 2.0 - tail, select(apply("eq", x, 0.0), 1.0, tail))  # so that ndtr(0) is 1/2


def _erf(x: Value) -> Value:
    return select(abs(x) < 0.5, x * polynomial(x * x, _CORE), apply("copysign", 1.0 - _erfc(abs(x)), x))


def _erfcx(x: Value) -> Value:
    return select(x < 0.0, 2 * apply("exp", x * x) - _scaled_tail(abs(x)), _scaled_tail(abs(x)))


def finite_log_ndtr(x: Value) -> Value:
    half_tail, exponent = 0.5 * _scaled_tail(abs(x) * math.sqrt(0.5)), 0.5 * (x * x)
    upper = half_tail * apply("decay", exponent)
    rounded = 1.0 - upper
    rest = select(x < 0.0, -exponent, (1.0 - rounded) - upper)  # what the logarithm leaves out
    return apply("log", select(x < 0.0, half_tail, rounded)) + rest


IN_LANES = {"erf": _erf, "erfc": _erfc, "erfcx": _erfcx}
