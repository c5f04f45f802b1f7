"""Complex numbers against NumPy and `cmath`: on branch cuts, far out, and through control flow."""

import cmath
import itertools
import re

import numpy as np
import pytest
import scipy.fft
from library_examples import COMPLEX_VARIABLES, X, function_of, lines_of
from oracle import check_array, check_scalar

from cobnut.compiler.program import Program
from cobnut.library.complexes.elementwise import CMATH
from cobnut.library.complexes.fourier import TRANSFORMS
from cobnut.library.complexes.fourier_kernel import transformed
from cobnut.library.complexes.scalars import FUNCTIONS

EXAMPLES = [
    pytest.param(line, marks=[pytest.mark.slow] * bool(re.search("linalg|wofz|fft|block|trapez", line)))
    for line in lines_of("complex_examples.txt")
]
FREQUENCIES = np.geomspace(1e-3, 1e4, 30)
POINTS = [[0.7, 1.3], [-0.9, 0.4], [1.6, -0.8], [-2.5, -6.1]]


def in_parts(function):
    def parts(x):
        result = function(x)
        return np.stack([np.real(result), np.imag(result)]) * 1.0

    return parts


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example[:40])
def test_example(example, tmp_path):
    check_array(in_parts(function_of(example, tmp_path, COMPLEX_VARIABLES)), X, rtol=1e-9)


def as_complex(x):
    z = np.zeros(len(x) // 2, complex)
    z.real, z.imag = x[::2], x[1::2]
    return z


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_ufunc_on_both_sides_of_its_cuts(name):
    ufunc, sizes = getattr(np, name), [0.0, 1e-9, 0.4, 1.0, 2.5, 400.0, 1e9]
    function = in_parts(lambda x: ufunc(*[as_complex(x), np.roll(as_complex(x), 17) / 1e9][: ufunc.nin]))
    x = np.ravel(list(itertools.product([*sizes, *-np.array(sizes)], repeat=2)))
    actual, expected = Program(function, len(x)).value(x), function(x)
    finite = np.isfinite(expected).all(axis=0)
    assert not np.isfinite(actual[:, ~finite]).all(axis=0).any()
    error = np.hypot(*(actual - expected))[finite]
    assert (error <= 1e-12 * np.hypot(*expected)[finite] + 3e-16).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in FUNCTIONS if getattr(np, name).nin == 1])
def test_derivatives_on_the_axes(name):
    ufunc = getattr(np, name)
    points = [[0.3, 0.0], [0.0, 0.6], [0.0, -0.6], [-1.4, 0.8], [2.2, -1.7]]
    check_scalar(
        lambda x: np.real((1 + 2j) * ufunc(complex(x[0], x[1]))),
        points[name in ("arccosh",) :],
        hessian=True,
    )


@pytest.mark.parametrize("name", sorted(CMATH.keys() - {"polar", "rect"}))
def test_cmath(name):
    check_array(in_parts(lambda x: getattr(cmath, name)(x[0] - 1j * x[1]) * x[2]), X[:3])


@pytest.mark.parametrize(
    "radicand",
    [
        *(
            lambda z: 1 - z**2,
            lambda z: z * z - 9,
            lambda z: -z,
            lambda z: (z * z).conj() - 9,
            lambda z: z / -2,
        ),
        *(
            lambda z: 1 - np.sin(z) ** 2 * 30,
            lambda z: (1j * z) ** 2,
            lambda z: -1 / z,
            lambda z: z * z.real * -1,
        ),
    ],
)
def test_a_real_radicand_takes_numpys_side_of_the_cut(radicand):
    check_array(in_parts(lambda x: np.sqrt(radicand(x + 0j))), np.array([-2.6, -1.2, 0.4, 1.3, 2.0]))


def layered_earth(p):
    """The impedance of layers, from the bottom up. The top ones are many skin depths thick."""
    total, resistivities = 0.0, np.exp(p[0] + p[1] * np.cos(np.arange(7)))
    for frequency in FREQUENCIES:
        impedances = [0.0] * 7
        impedances[-1] = cmath.sqrt(8e-6j * frequency * resistivities[-1])
        for j in range(5, -1, -1):
            wave = cmath.sqrt(8e-6j * frequency / resistivities[j])
            own, damping = wave * resistivities[j], np.tanh(wave * 3000)
            impedances[j] = own * (impedances[j + 1] + own * damping) / (own + impedances[j + 1] * damping)
        total += np.log(abs(impedances[0])) + cmath.phase(impedances[0])
    return total


def transfer_matrices(p):
    matrix, total = np.eye(2, dtype=complex), 0
    for k, frequency in enumerate(np.log(FREQUENCIES)):
        phase = p[0] * frequency if k % 2 else np.sqrt(p[1] + 0.1j)
        if frequency > p[1]:
            matrix = matrix @ np.array([[np.cos(phase), 1j * np.sin(phase)], [0.5j * np.sin(phase), 1]])
        matrix *= 0.8 + 0.1j
        matrix[0, 1] += p[0]
        total += matrix[0, 0] / (1 + abs(matrix[1, 0]))
    return np.log(abs(total))


def overflows(p):
    try:
        return cmath.phase(cmath.exp(500 * p[0] + 1j * p[1])) + cmath.log(max(p[1], 0)).real
    except OverflowError:
        return 3 * p[1]
    except ValueError:
        return p[0] * p[1]


@pytest.mark.parametrize(
    "function", [layered_earth, pytest.param(transfer_matrices, marks=pytest.mark.slow), overflows]
)
def test_control_flow(function):
    check_scalar(function, POINTS[: 4 - (function is overflows)])


@pytest.mark.parametrize(
    "n", [96, 1009, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 7, 29, 690))]
)
def test_a_transform_at_any_length(n):
    t = np.arange(n) / n

    def whittle(p):
        spectrum = np.fft.fft(np.exp(-p[0] * t) * np.exp(9j * p[1] * t**2))
        return np.sum(np.log(1 + np.abs(spectrum - 1j) ** 2) * np.cos(np.arange(n))) / n

    check_scalar(whittle, POINTS[:3], hessian=n < 30)


@pytest.mark.parametrize("n", [24, 35, 29])
def test_the_passes_keep_to_their_arrays_in_plain_python(n):
    z = np.exp(1j * np.arange(2.0 * n) ** 2).reshape(n, 2)
    np.testing.assert_allclose(transformed(z), np.fft.fft(z, axis=0), atol=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("module", [np.fft, scipy.fft])
@pytest.mark.parametrize("name", [*TRANSFORMS, "fftshift", "ifftshift"])
def test_each_transform(module, name):
    options = {} if "shift" in name else {"norm": "ortho"}
    check_array(in_parts(lambda x: getattr(module, name)(x[:15].reshape(3, 5), **options)), X[:15])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
def test_cosine_and_sine_transforms(name):
    transform, options = getattr(scipy.fft, name), [(1, "ortho"), (2, None), (3, "ortho"), (4, "forward")]
    check_array(lambda x: np.array([transform(x, type, 5, norm=norm) for type, norm in options]), X[:6])
