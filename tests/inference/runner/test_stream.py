import numpy as np
from scipy import stats

from cobnut.compiler.runtime.kernel import kernel
from cobnut.inference.runner.stream import fill_normal, seed_words, uniform


@kernel
def fill(words, uniforms, normals):
    for i in range(len(uniforms)):
        uniforms[i] = uniform(words)
    fill_normal(words, normals, len(normals))


def xoshiro(state):
    """The generator as its authors state it, on unsigned words."""

    def rotate(word, bits):
        return (word << bits | word >> 64 - bits) % 2**64

    while True:
        yield (rotate((state[0] + state[3]) % 2**64, 23) + state[0]) % 2**64
        shifted = (state[1] << 17) % 2**64
        for target, source in ((2, 0), (3, 1), (1, 2), (0, 3)):
            state[target] ^= state[source]
        state[2] ^= shifted
        state[3] = rotate(state[3], 45)


def test_compiled_and_plain_streams_are_xoshiro():
    for function in (fill, fill.python):
        words, uniforms = seed_words(np.random.SeedSequence(1)), np.empty(50)
        reference = xoshiro(words.view(np.uint64).tolist())
        function(words, uniforms, np.empty(0))
        assert uniforms.tolist() == [(next(reference) >> 11) / 2**53 for _ in range(50)]


def test_normals_are_normal_and_independent():
    """False alarms: 2 in 10,000."""
    normals = np.full(200_001, np.nan)
    fill(seed_words(np.random.SeedSequence(2)), np.empty(0), normals)
    assert stats.kstest(normals, "norm").pvalue > 1e-4
    assert stats.pearsonr(normals[1:] ** 2, normals[:-1] ** 2).pvalue > 1e-4
