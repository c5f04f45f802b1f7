"""`numpy.fft` and `scipy.fft`, in terms of one transform.

SciPy's `overwrite_x` and `workers` only permit shortcuts, so they are accepted and need no action.
"""

from collections.abc import Callable, Sequence

import numpy as np

from cobnut.compiler.errors import CompileError
from cobnut.compiler.frontend.registry import substitute
from cobnut.compiler.runtime.intrinsics import is_known
from cobnut.library.complexes.elementwise import takes_complex
from cobnut.library.complexes.fourier_kernel import transformed
from cobnut.library.signatures import Axis, Numeric, Vector

Norm = str | None
Sizes = Sequence[int] | None
Transform = Callable[..., np.ndarray]

# The power of the length by which a forward transform is divided. Its inverse is divided by the rest.
_SHARES: dict[Norm, float] = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
_OPPOSITE: dict[Norm, str] = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _resized(a: Numeric, n: int | None, axis: int) -> np.ndarray:
    """With the axis first, cut short or filled up with zeros."""
    rows = np.moveaxis(np.asarray(a), axis, 0)
    n = len(rows) if n is None else n
    if not is_known((n, rows.shape)):
        raise CompileError("The length of a Fourier transform must not depend on parameters.")
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    return rows[:n] if n <= len(rows) else np.concatenate([rows, np.zeros((n - len(rows), *rows.shape[1:]))])


def _checked(norm: Norm) -> Norm:
    if norm not in _SHARES:
        raise ValueError(f'Invalid norm value {norm!r}; should be "backward", "ortho" or "forward".')
    return norm


def fft(a: Numeric, n: int | None = None, axis: int = -1, norm: Norm = None) -> np.ndarray:
    rows = _resized(a, n, axis)
    result = transformed(rows.reshape(len(rows), -1)).reshape(rows.shape)
    share = _SHARES[_checked(norm)]
    return np.moveaxis(result * len(rows) ** -share if share else result, 0, axis)


def ifft(a: Numeric, n: int | None = None, axis: int = -1, norm: Norm = None) -> np.ndarray:
    return np.conj(fft(np.conj(a), n, axis, _OPPOSITE[_checked(norm)]))


def rfft(a: Numeric, n: int | None = None, axis: int = -1, norm: Norm = None) -> np.ndarray:
    if np.iscomplexobj(a):
        raise CompileError("A real Fourier transform is given complex numbers.", "Take `.real` first.")
    whole = np.moveaxis(fft(a, n, axis, norm), axis, 0)
    half, k = whole[: len(whole) // 2 + 1], _along(len(whole) // 2 + 1, whole.ndim)
    return np.moveaxis(np.where(2 * k % len(whole) == 0, half.real, half), 0, axis)


def _along(length: int, ndim: int) -> np.ndarray:
    return np.arange(length).reshape((-1,) + (1,) * (ndim - 1))


def irfft(a: Numeric, n: int | None = None, axis: int = -1, norm: Norm = None) -> np.ndarray:
    """Each frequency but zero and the highest stands for its mirror image too."""
    n = 2 * (np.shape(a)[axis] - 1) if n is None else n
    half = _resized(a, n // 2 + 1, axis)
    counts = np.where(2 * _along(len(half), half.ndim) % max(n, 1) == 0, 1.0, 2.0)
    return np.moveaxis(ifft(half * counts, n, 0, norm).real, 0, axis)


def hfft(a: Numeric, n: int | None = None, axis: int = -1, norm: Norm = None) -> np.ndarray:
    return irfft(np.conj(a), n, axis, _OPPOSITE[_checked(norm)])


def ihfft(a: Numeric, n: int | None = None, axis: int = -1, norm: Norm = None) -> np.ndarray:
    return np.conj(rfft(a, n, axis, _OPPOSITE[_checked(norm)]))


def _over_axes(last: Transform, others: Transform, default_axes: Sizes) -> Transform:
    def transform(a: Numeric, s: Sizes = None, axes: Sizes = default_axes, norm: Norm = None) -> np.ndarray:
        axes = list(range(-(np.ndim(a) if s is None else len(s)), 0)) if axes is None else axes
        if s is not None and len(s) != len(axes):
            raise ValueError("Shape and axes have different lengths.")
        lengths = [
            None if s is None else np.shape(a)[k] if s[i] == -1 else s[i] for i, k in list(enumerate(axes))
        ]
        steps = [(others, n, axis) for n, axis in list(zip(lengths, axes, strict=True))[:-1]]
        steps = [*steps, (last, lengths[-1], axes[-1])]
        result = np.asarray(a)
        for step, n, axis in steps if last is irfft else steps[::-1]:
            result = step(result, n, axis, norm)
        return result

    return transform


def _as_in_scipy(transform: Transform) -> Transform:
    def named_x(
        x: Numeric, *args: object, overwrite_x: bool = False, workers: int | None = None, **kwargs: object
    ) -> np.ndarray:
        if len(args) > 3 or not set(kwargs) <= {"n", "s", "axis", "axes", "norm"}:
            raise CompileError("This transform takes only its lengths, axes and `norm` in compiled code.")
        return transform(x, *args, **kwargs)

    return named_x


TRANSFORMS: dict[str, Transform] = {f.__name__: f for f in (fft, ifft, rfft, irfft, hfft, ihfft)}
for _last, _others in (fft, fft), (ifft, ifft), (rfft, fft), (irfft, ifft):
    TRANSFORMS[f"{_last.__name__}2"] = _over_axes(_last, _others, (-2, -1))
    TRANSFORMS[f"{_last.__name__}n"] = _over_axes(_last, _others, None)
for _name, _transform in TRANSFORMS.items():
    substitute(f"numpy.fft.{_name}")(_transform)
    substitute(f"scipy.fft.{_name}")(_as_in_scipy(_transform))
    takes_complex(f"numpy.fft.{_name}", f"scipy.fft.{_name}")
substitute("scipy.fftpack.fft")(lambda x, n=None, axis=-1, overwrite_x=False: fft(x, n, axis))
substitute("scipy.fftpack.ifft")(lambda x, n=None, axis=-1, overwrite_x=False: ifft(x, n, axis))
takes_complex("scipy.fftpack.fft", "scipy.fftpack.ifft")


def _shifting(sign: int) -> Transform:
    def shift(x: Numeric, axes: Axis = None) -> np.ndarray:
        result = np.asarray(x)
        for axis in list(range(result.ndim)) if axes is None else np.ravel(axes).tolist():
            result = np.roll(result, sign * (result.shape[axis] // 2), axis)
        return result

    return shift


for _module in ("numpy.fft", "scipy.fft"):
    substitute(f"{_module}.fftshift")(_shifting(1))
    substitute(f"{_module}.ifftshift")(_shifting(-1))
    takes_complex(f"{_module}.fftshift", f"{_module}.ifftshift")
    substitute(f"{_module}.fftfreq")(lambda n, d=1.0: ((np.arange(n) + n // 2) % n - n // 2) / (n * d))
    substitute(f"{_module}.rfftfreq")(lambda n, d=1.0: np.arange(n // 2 + 1) / (n * d))


# Each type is a sum of cos or sin(π (j + a) (k + b) / m). Here are a, b, and m less the length.
_WAVES = {
    ("cos", 1): (0.0, 0.0, -1), ("cos", 2): (0.5, 0.0, 0),
    ("cos", 3): (0.0, 0.5, 0), ("cos", 4): (0.5, 0.5, 0),
    ("sin", 1): (1.0, 1.0, 1), ("sin", 2): (0.5, 1.0, 0),
    ("sin", 3): (1.0, 0.5, 0), ("sin", 4): (0.5, 0.5, 0),
}  # fmt: skip


def _real_transform(wave: str, is_inverse: bool) -> Transform:
    def transform(
        x: Vector, type: int = 2, n: int | None = None, axis: int = -1, norm: Norm = None
    ) -> Vector:
        if type not in (1, 2, 3, 4):
            raise ValueError("the type of a cosine or sine transform must be 1, 2, 3 or 4")
        if is_inverse:
            type, norm = {2: 3, 3: 2}.get(type, type), _OPPOSITE[_checked(norm)]
        rows, (a, b, extra) = _resized(x, n, axis), _WAVES[wave, type]
        k, m, edge = _along(len(rows), rows.ndim), len(rows) + extra, 0.5**0.5 if norm == "ortho" else 0.5
        # A point on an edge has no mirror image, and so counts half.
        before = np.where((k + a) % m == 0, edge, 1.0) * np.exp(-1j * np.pi * k * b / m)
        after = np.where((k + b) % m == 0, 0.5 / edge, 1.0) * np.exp(-1j * np.pi * a * (k + b) / m)
        sums = fft(rows * before, 2 * m, 0)[: len(rows)] * after * (2 / (2 * m) ** _SHARES[_checked(norm)])
        return np.moveaxis(sums.real if wave == "cos" else -sums.imag, 0, axis)

    return transform


for _name, _wave in {"dct": "cos", "dst": "sin"}.items():
    substitute(f"scipy.fft.{_name}")(_real_transform(_wave, False))
    substitute(f"scipy.fft.i{_name}")(_real_transform(_wave, True))
