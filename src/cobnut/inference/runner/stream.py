"""Random numbers for kernels: Blackman and Vigna's xoshiro256++, whose whole state is four words."""

import math

import numpy as np

from cobnut.compiler.runtime.intrinsics import shift_left, shift_right, wrapping_add


def seed_words(seed: np.random.SeedSequence) -> np.ndarray:
    return seed.generate_state(4, np.uint64).view(np.int64)


def _rotate(word: int, bits: int) -> int:
    return shift_left(word, bits) | shift_right(word, 64 - bits)


def uniform(words: np.ndarray) -> float:
    """A draw from [0, 1)."""
    a, b, c, d = words[0], words[1], words[2], words[3]
    words[0] = a ^ b ^ d
    words[1] = a ^ b ^ c
    words[2] = a ^ c ^ shift_left(b, 17)
    words[3] = _rotate(b ^ d, 45)
    return shift_right(wrapping_add(_rotate(wrapping_add(a, d), 23), a), 11) * 2.0**-53


def fill_normal(words: np.ndarray, out: np.ndarray, n: int, variance: float = 1.0) -> None:
    """Put centred normal draws in `out[:n]`, by Marsaglia's polar method."""
    filled, radii = 0, np.empty(n + 1)
    while filled < n:  # a point outside the disc is written over, since a branch could not be predicted
        u, v = 2 * uniform(words) - 1, 2 * uniform(words) - 1
        radii[filled] = radii[filled + 1] = radius = u * u + v * v
        out[min(filled + 1, n - 1)], out[filled] = v, u
        filled += 2 * int((radius > 0) & (radius < 1))
    for i in range(n):
        out[i] *= math.sqrt(-2 * variance * math.log(radii[i]) / radii[i])
