"""Convolutions and filters, in the compiled subset."""

import itertools

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import is_known
from cobnut.library.arguments import require_vectors
from cobnut.library.complexes.fourier_kernel import good_length
from cobnut.library.signatures import Axis, Numeric, Vector

_SUMMED = 64  # weights, up to which sums are quicker than transforms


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


def _full_by_sums(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.ndim == 1:
        return np.convolve(a, b)
    large, small = (a, b) if a.size >= b.size else (b, a)
    total = np.zeros([m + n - 1 for m, n in list(zip(a.shape, b.shape, strict=True))], np.result_type(a, b))
    for index in itertools.product(*[range(n) for n in small.shape]):
        window = [slice(index[k], index[k] + large.shape[k]) for k in range(a.ndim)]
        total[tuple(window)] += small[index] * large
    return total


def _full_by_transforms(a: np.ndarray, b: np.ndarray, axes: list[int]) -> np.ndarray:
    lengths = [a.shape[k] + b.shape[k] - 1 for k in axes]
    padded = [good_length(n) for n in lengths]
    product = np.fft.fftn(a, padded, axes) * np.fft.fftn(b, padded, axes)
    kept = [slice(lengths[axes.index(k)] if k in axes else None) for k in range(a.ndim)]
    return np.fft.ifftn(product, padded, axes).real[tuple(kept)]


def _operands(in1: Numeric, in2: Numeric) -> tuple[np.ndarray, np.ndarray]:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != b.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    if not a.ndim:
        raise CompileError("A convolution needs arrays in compiled code.", "Multiply the numbers.")
    return a, b


def _centre(full: np.ndarray, a: np.ndarray, b: np.ndarray, mode: str, axes: list[int]) -> np.ndarray:
    if mode not in ("full", "same", "valid"):
        raise ValueError("acceptable mode flags are 'valid', 'same', or 'full'")
    excess = [a.shape[k] - b.shape[k] for k in axes]
    if mode == "valid" and min(excess, default=0) < 0 < max(excess, default=0):
        raise ValueError("For 'valid' mode, one must be at least as large as the other in every dimension")
    valid = [abs(a.shape[k] - b.shape[k]) + 1 if k in axes else full.shape[k] for k in range(a.ndim)]
    lengths = {"full": full.shape, "same": a.shape, "valid": valid}[mode]
    starts = [(full.shape[k] - lengths[k]) // 2 for k in range(a.ndim)]
    return full[tuple([slice(starts[k], starts[k] + lengths[k]) for k in range(a.ndim)])]


@substitute("scipy.signal.fftconvolve", "scipy.signal.oaconvolve")
def _fftconvolve(in1: Numeric, in2: Numeric, mode: str = "full", axes: Axis = None) -> np.ndarray:
    a, b = _operands(in1, in2)
    chosen = list(range(a.ndim)) if axes is None else (np.ravel(axes) % a.ndim).tolist()
    if axes is None and not (is_known((a.shape, b.shape)) and min(a.size, b.size) > _SUMMED):
        full = _full_by_sums(a * 1.0, b)
    else:
        full = _full_by_transforms(a, b, chosen)
    return _centre(full, a, b, mode, [k for k in chosen if a.shape[k] != 1 and b.shape[k] != 1])


@substitute("scipy.signal.convolve")
def _signal_convolve(in1: Numeric, in2: Numeric, mode: str = "full", method: str = "auto") -> np.ndarray:
    """Transforms lose the digits of small tails, so they are used only where SciPy uses them."""
    from scipy.signal import choose_conv_method

    a, b = _operands(in1, in2)
    if method not in ("auto", "direct", "fft"):
        raise ValueError("Acceptable method flags are 'auto', 'direct', or 'fft'.")
    if method == "auto" and is_known((a.shape, b.shape)):
        method = choose_conv_method(np.zeros(a.shape), np.zeros(b.shape), mode)
    if method == "fft" and np.result_type(a, b) == np.float64:
        return _fftconvolve(a, b, mode)
    return _centre(_full_by_sums(a, b), a, b, mode, list(range(a.ndim)))


substitute("scipy.signal.correlate")(
    lambda in1, in2, mode="full", method="auto": _signal_convolve(in1, np.flip(in2), mode, method)
)
substitute("scipy.signal.convolve2d")(
    lambda in1, in2, mode="full": _signal_convolve(in1, in2, mode, "direct")
)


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


def _along(input: Numeric, axis: int) -> np.ndarray:
    """With the axis to be filtered first."""
    if np.asarray(input).dtype != float:
        raise CompileError("SciPy rounds a filtered array of integers down.", "Convert it to float first.")
    return np.moveaxis(np.asarray(input), axis, 0)


@substitute("scipy.ndimage.convolve1d")
def _convolve1d(
    input: Numeric, weights: Vector, axis: int = -1, *, mode: str = "reflect", cval: float = 0.0
) -> np.ndarray:
    signal, weights = _along(input, axis), np.asarray(weights)
    total = np.zeros(signal.shape)
    for k in range(len(weights)):
        total += weights[k] * _extended(signal, np.arange(len(signal)) + len(weights) // 2 - k, mode, cval)
    return np.moveaxis(total, 0, axis)


@substitute("scipy.ndimage.uniform_filter1d")
def _uniform_filter1d(
    input: Numeric, size: int, axis: int = -1, *, mode: str = "reflect", cval: float = 0.0
) -> np.ndarray:
    weights = np.append(np.zeros(1 - size % 2), np.full(size, 1 / size))  # an even window leans back
    return _convolve1d(input, weights, axis, mode=mode, cval=cval)


@substitute("scipy.ndimage.gaussian_filter")
def _gaussian_filter(
    input: Numeric, sigma: Numeric, *, mode: str = "reflect", cval: float = 0.0, truncate: float = 4.0
) -> Numeric:
    widths = np.broadcast_to(sigma, (np.ndim(input),))
    for axis in list(range(np.ndim(input))):
        input = _gaussian_filter1d(input, widths[axis], axis, mode=mode, cval=cval, truncate=truncate)
    return input


@substitute("scipy.ndimage.gaussian_filter1d")
def _gaussian_filter1d(
    input: Numeric,
    sigma: float,
    axis: int = -1,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
) -> np.ndarray:
    """The width may depend on parameters, so the window's length is known only at run time."""
    signal, radius = _along(input, axis), max(int(truncate * sigma + 0.5), 0)
    n, total, weights = len(signal), np.zeros(signal.shape), 0.0
    for shift in range(-radius, radius + 1):
        weight = np.exp(-0.5 * (shift / max(sigma, 1e-15)) ** 2)
        total += weight * _extended(signal, np.arange(n) + shift, mode, cval)
        weights += weight
    return np.moveaxis(total / weights, 0, axis)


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
    is_outside = np.reshape((at < 0) | (at >= n), (-1,) + (1,) * (signal.ndim - 1))
    return nearest if mode == "nearest" else np.where(is_outside, cval, nearest)
