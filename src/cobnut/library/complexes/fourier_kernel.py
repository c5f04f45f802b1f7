"""The discrete Fourier transform of the columns of a matrix, in O(n log n) at any length.

Stockham's passes need no reordering. A length with a large prime factor becomes a convolution at a good
length, by Bluestein's chirp. The transform is linear, so its derivatives are transforms too.
"""

from functools import lru_cache

import numpy as np

from cobnut.compiler.runtime.intrinsics import call_kernel, runtime_input, with_rules
from cobnut.compiler.runtime.kernel import unchecked_kernel
from cobnut.library.signatures import Arrays, Matrix, Vector

_RADICES = (4, 2, 3, 5, 7, 11, 13, 17, 19, 23)


@lru_cache(maxsize=64)
def _radices(n: int) -> tuple[int, ...] | None:
    found: list[int] = []
    for radix in _RADICES:
        while n % radix == 0:
            found, n = [*found, radix], n // radix
    return tuple(found) if n == 1 else None


@lru_cache(maxsize=64)
def good_length(least: int) -> int:
    """The shortest quick length that is no less."""
    return min(odd << ((least - 1) // odd).bit_length() for odd in (1, 3, 5, 9))


def _turn(x: float, y: float, cosine: float, sine: float) -> tuple[float, float]:
    return x * cosine + y * sine, y * cosine - x * sine


def _butterfly(a: list[float], b: list[float]) -> list[tuple[float, float]]:
    """The transform of two or four numbers a + bi."""
    if len(a) == 2:
        return [(a[0] + a[1], b[0] + b[1]), (a[0] - a[1], b[0] - b[1])]
    (p, q), (r, s) = _butterfly(a[::2], b[::2])
    (t, u), (v, w) = _butterfly(a[1::2], b[1::2])
    return [(p + t, q + u), (r + w, s - v), (p - t, q - u), (r - w, s + v)]


def _even_pass(source: Matrix, target: Matrix, roots: Matrix, done: int, digits: tuple[int, ...]) -> None:
    radix, n = len(digits), len(roots)
    rest, stride = n // (done * radix), source.shape[1] // n * done
    for j in range(rest):
        for q in range(stride):
            at = [q + stride * (j + k * rest) for k in digits]
            sums = _butterfly([source[0, i] for i in at], [source[1, i] for i in at])
            for r in digits:
                x, y = _turn(*sums[r], roots[j * r * done, 0], roots[j * r * done, 1]) if r else sums[0]
                target[0, q + stride * (radix * j + r)], target[1, q + stride * (radix * j + r)] = x, y


def _odd_pass(source: Matrix, target: Matrix, roots: Matrix, done: int, radix: int) -> None:
    n = len(roots)
    rest, stride = n // (done * radix), source.shape[1] // n * done
    for j in range(rest):
        for r in range(radix):
            out, root = stride * (radix * j + r), j * r * done
            for q in range(stride):
                target[0, out + q] = target[1, out + q] = 0.0
            for k in range(radix):
                start, cosine, sine = stride * (j + k * rest), roots[root, 0], roots[root, 1]
                for q in range(stride):
                    x, y = _turn(source[0, start + q], source[1, start + q], cosine, sine)
                    target[0, out + q] += x
                    target[1, out + q] += y
                root += r * rest * done
                root -= n if root >= n else 0


@unchecked_kernel
def one_pass(source: Matrix, target: Matrix, roots: Matrix, done: int, radix: int) -> None:
    """The rows of `source` are the real and imaginary parts. `done` is the product of the earlier radices."""
    if radix == 4:
        _even_pass(source, target, roots, done, (0, 1, 2, 3))
    elif radix == 2:
        _even_pass(source, target, roots, done, (0, 1))
    else:
        _odd_pass(source, target, roots, done, radix)


def _roots(n: int) -> Matrix:
    angles = 2 * np.pi / n * ((np.arange(n) + n // 2) % n - n // 2)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _fill(inputs: Arrays, outputs: Arrays) -> None:
    n, shape = len(inputs[0]), (2, inputs[0].size)
    source, target, radices = np.stack(inputs).reshape(shape), np.zeros(shape), _radices(n)
    assert radices is not None
    done, roots = 1, runtime_input(_roots(n))
    for radix in radices:
        call_kernel(one_pass, source, target, roots, done, radix)
        source, target, done = target, source, done * radix
    outputs[0][:], outputs[1][:] = source[0].reshape(inputs[0].shape), source[1].reshape(inputs[0].shape)


def _by_passes(real: Matrix, imag: Matrix) -> Arrays:
    return with_rules(_fill, (real, imag), [real.shape] * 2, _reverse, _forward)


def _forward(inputs: Arrays, outputs: Arrays, tangents: Arrays) -> Arrays:
    return _by_passes(*tangents)


def _reverse(inputs: Arrays, outputs: Arrays, cotangents: Arrays) -> Arrays:
    """Swapping the parts before and after gives the conjugate transform."""
    return _by_passes(*cotangents[::-1])[::-1]


def _chirp(n: int) -> tuple[Vector, Vector]:
    """The chirp, and the transform of the filter that is made of it."""
    chirp, length = np.exp(-1j * np.pi / n * (np.arange(n) ** 2 % (2 * n))), good_length(2 * n - 1)
    wrapped = np.concatenate([chirp, np.zeros(length - 2 * n + 1), chirp[:0:-1]])
    return chirp[:, None], np.fft.fft(wrapped.conj())[:, None] / length


def transformed(z: Matrix) -> Matrix:
    if _radices(len(z)) is not None:
        real, imag = _by_passes(np.real(z) * 1.0, np.imag(z) * 1.0)
        return real + 1j * imag
    chirp, response = _chirp(len(z))
    padded = np.concatenate([z * chirp, np.zeros((len(response) - len(z), z.shape[1]))])
    return np.conj(transformed(np.conj(transformed(padded) * response)))[: len(z)] * chirp
