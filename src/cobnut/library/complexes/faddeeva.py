"""Faddeeva's function w(z) = exp(-z²) erfc(-iz), and the error functions of a complex number.

Its real part is SciPy's Voigt profile, which keeps its digits in a line's wings. The imaginary part is
Weideman's rational series (1994).
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from cobnut.compiler.ir.emit import branch, select, without_gradient
from cobnut.compiler.ir.nodes import Value, constant
from cobnut.library.complexes import scalars
from cobnut.library.complexes.scalars import (
    ONE,
    Pair,
    add,
    choose,
    divide,
    multiply,
    number,
    scaled,
    subtract,
)

_TERMS, _ROOT_PI = 42, math.sqrt(math.pi)
_SPAN = math.sqrt(_TERMS / math.sqrt(2))
_FAR = 30.0  # in Gaussian widths, from where the asymptotic series is exact to rounding

Voigt = Callable[[Value, float, Value], Value]


@cache
def _coefficients() -> list[float]:
    angles = np.pi * np.arange(1 - 2 * _TERMS, 2 * _TERMS) / (2 * _TERMS)
    t = _SPAN * np.tan(angles / 2)
    waves = np.cos(np.outer(np.arange(1, _TERMS + 1), angles))
    return list(waves @ (np.exp(-t * t) * (_SPAN**2 + t * t)) / (4 * _TERMS))


def _polynomial(z: Pair, coefficients: list[float]) -> Pair:
    total = number(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        x, y = total
        total = Pair(x * z.real - y * z.imag + coefficient, x * z.imag + y * z.real)
    return total


def _imaginary_part(z: Pair) -> Value:
    """In the upper half of the plane."""
    over = divide(ONE, Pair(_SPAN + z.imag, -z.real))
    series = _polynomial(multiply(Pair(_SPAN - z.imag, z.real), over), _coefficients())
    return multiply(over, add(scaled(multiply(series, over), 2.0), number(1 / _ROOT_PI))).imag


def voigt_slopes(x: Value, sigma: Value, gamma: Value, profile: Value) -> list[Value]:
    """By each of the three. Far out, the exact formulas would cancel."""

    def near() -> list[Value]:
        width = sigma * math.sqrt(2)
        z = Pair(x / width, gamma / width)
        w = Pair(profile * width * _ROOT_PI, _imaginary_part(z))
        slope = scaled(subtract(number(0, 1 / _ROOT_PI), multiply(z, w)), 2 / (width * width * _ROOT_PI))
        return [slope.real, -(profile + x * slope.real - gamma * slope.imag) / sigma, -slope.imag]

    def far() -> list[Value]:
        over = divide(ONE, Pair(x, gamma))
        square = multiply(over, over)
        odd = [float(math.prod(range(1, 2 * k + 2, 2))) for k in range(10)]
        small = scaled(square, sigma * sigma)
        slope = multiply(square, _polynomial(small, odd))
        bend = multiply(
            multiply(square, over), _polynomial(small, [(2 * k + 2) * c for k, c in enumerate(odd)])
        )
        return [slope.imag / math.pi, -sigma * bend.imag / math.pi, slope.real / math.pi]

    is_gaussian = (gamma < 1e-150 * sigma) & (abs(x) < 40 * sigma)
    return branch((scalars.absolute(Pair(x, gamma)) < _FAR * sigma) | is_gaussian, near, far)


def functions(voigt: Voigt) -> dict[str, Callable[[Pair], Pair]]:
    """By SciPy's names."""

    def above(z: Pair) -> Pair:
        return Pair(_ROOT_PI * voigt(z.real, math.sqrt(0.5), z.imag), _imaginary_part(z))

    def gaussian(z: Pair) -> Pair:
        return scalars.exp(Pair((z.imag - z.real) * (z.imag + z.real), -2 * z.real * z.imag))

    def turned(z: Pair) -> Pair:
        return Pair(-z.imag, z.real)

    def wofz(z: Pair) -> Pair:
        is_below = z.imag < 0
        w = above(scaled(z, select(is_below, -1.0, 1.0)))
        return Pair(*branch(is_below, lambda: subtract(scaled(gaussian(z), 2.0), w), lambda: w))

    def tail(z: Pair) -> tuple[Value, Pair]:
        """The sign that moves z to the right, and erfc there."""
        side = select(without_gradient(z.real) < 0, constant(-1.0), 1.0)
        return side, multiply(gaussian(z), above(turned(scaled(z, side))))

    def erfc(z: Pair) -> Pair:
        side, rest = tail(z)
        return Pair(1 - side + side * rest.real, side * rest.imag)

    def erf(z: Pair) -> Pair:
        side, rest = tail(z)
        series = [2 / _ROOT_PI * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(8)]
        near = multiply(z, _polynomial(multiply(z, z), series))
        return choose(scalars.absolute(z) < 0.1, near, scaled(subtract(ONE, rest), side))

    return {"wofz": wofz, "erfcx": lambda z: wofz(turned(z)), "erfc": erfc, "erf": erf}
