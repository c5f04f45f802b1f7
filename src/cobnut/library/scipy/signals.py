"""Convolutions and filters, in the compiled subset."""

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.library.arguments import require_vectors
from cobnut.library.signatures import Numeric, Vector


@substitute("numpy.convolve")
def _convolve(a: Numeric, v: Numeric, mode: str = "full") -> Vector:
    signal, weights = np.atleast_1d(a), np.atleast_1d(v)
    if len(weights) > len(signal):
        signal, weights = weights, signal
    n, m = len(signal), len(weights)
    start, length = {"full": (0, n + m - 1), "same": ((m - 1) // 2, n), "valid": (m - 1, n - m + 1)}[mode]
    margin = np.zeros(m - 1, signal.dtype)
    padded = np.concatenate([margin, signal, margin])
    return np.array([padded[k : k + m] @ weights[::-1] for k in range(start, start + length)])


@substitute("numpy.correlate")
def _correlate(a: Vector, v: Vector, mode: str = "valid") -> Vector:
    return _convolve(a, np.flip(v), mode) if len(a) >= len(v) else _convolve(v, np.flip(a), mode)[::-1]


@substitute("scipy.signal.convolve", "scipy.signal.fftconvolve", "scipy.signal.oaconvolve")
def _signal_convolve(in1: Vector, in2: Vector, mode: str = "full") -> Vector:
    require_vectors("convolve", in1, in2)
    if mode != "same":
        return np.convolve(in1, in2, mode)  # type: ignore[call-overload]
    start = (len(in2) - 1) // 2
    return np.convolve(in1, in2)[start : start + len(in1)]


@substitute("scipy.signal.lfilter")
def _lfilter(b: Vector, a: Vector, x: Vector) -> Vector:
    require_vectors("lfilter", x)
    a = np.atleast_1d(np.asarray(a, dtype=float))
    driven, order = np.convolve(x, b)[: len(x)] / a[0], len(a) - 1
    if order == 0:
        return driven
    feedback, y = a[:0:-1] / a[0], np.zeros(order + len(x))
    for i in range(len(x)):
        y[order + i] = driven[i] - feedback @ y[i : order + i]
    return y[order:]


@substitute("scipy.ndimage.gaussian_filter1d", "scipy.ndimage.gaussian_filter")
def _gaussian_filter(
    input: Vector, sigma: float, *, mode: str = "reflect", cval: float = 0.0, truncate: float = 4.0
) -> Vector:
    """The width may depend on parameters, so the window's length is known only at run time."""
    require_vectors("gaussian_filter", input)
    signal, n, radius = np.asarray(input), len(input), max(int(truncate * sigma + 0.5), 0)
    if signal.dtype != float:
        raise CompileError("SciPy rounds a filtered array of integers down.", "Convert it to float first.")
    total, weights = np.zeros(n), 0.0
    for shift in range(-radius, radius + 1):
        weight = np.exp(-0.5 * (shift / max(sigma, 1e-15)) ** 2)
        total += weight * _extended(signal, np.arange(n) + shift, mode, cval)
        weights += weight
    return total / weights


def _extended(signal: Vector, at: Vector, mode: str, cval: float) -> Vector:
    n = len(signal)
    if mode == "wrap":
        return signal[at % n]
    if mode in ("reflect", "mirror"):
        period = 2 * n if mode == "reflect" else max(2 * n - 2, 1)
        return signal[np.minimum(at % period, period - int(mode == "reflect") - at % period)]
    if mode not in ("nearest", "constant"):
        raise CompileError(f"A filter cannot be compiled with mode {mode!r}.")
    nearest = signal[np.clip(at, 0, n - 1)]
    return nearest if mode == "nearest" else np.where((at < 0) | (at >= n), cval, nearest)
