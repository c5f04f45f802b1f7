import ctypes
import errno
import gc
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import llvmlite.binding as llvm
import mpmath
import numpy as np
import pytest
from oracle import check_scalar, points
from scipy import special
from shared_files import needs_shared, suite_programs

from cobnut.compiler.backend.codegen import generate
from cobnut.compiler.ir.builder import Builder
from cobnut.compiler.ir.nodes import FLOAT
from cobnut.compiler.ir.printer import to_text
from cobnut.compiler.ir.verifier import InvalidIR, verify
from cobnut.compiler.program import Program
from cobnut.compiler.rewrites import chunks
from cobnut.compiler.runtime import cache, native

RNG = np.random.default_rng(3)
WIDE = RNG.choice([-1, 1], 400) * 10.0 ** RNG.uniform(-320, 308, 400)
MODERATE = np.concatenate([RNG.uniform(-1, 1, 200), RNG.uniform(-750, 750, 200)])
EDGES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    2.0,
    5e-324,
    2.2e-308,
    1.7e308,
    -1.7e308,
    709.78,
    709.79,
    -745.1,
    np.inf,
    -np.inf,
    np.nan,
]
IN_LANES = {
    np.exp: mpmath.exp,
    np.expm1: mpmath.expm1,
    np.log: mpmath.log,
    np.log1p: mpmath.log1p,
    np.log2: lambda x: mpmath.log(x, 2),
    np.log10: mpmath.log10,
    np.sin: mpmath.sin,
    np.cos: mpmath.cos,
    np.tanh: mpmath.tanh,
    np.arctan: mpmath.atan,
    special.erf: mpmath.erf,
    special.expit: lambda x: 1 / (1 + mpmath.exp(-x)),
    special.log_expit: lambda x: -mpmath.log1p(mpmath.exp(-x)),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("function", IN_LANES, ids=lambda function: function.__name__)
def test_vector_functions_are_accurate_to_four_ulp_and_right_at_the_edges(function):
    x = np.concatenate([WIDE, MODERATE, EDGES])
    program = Program(lambda x: function(x), len(x))
    assert "vectorised" in program.explain()
    actual, expected = program.value(x), function(x)
    finite = np.isfinite(expected) & (np.abs(x) < 1e9)
    with mpmath.workprec(120):
        expected[finite] = [float(IN_LANES[function](mpmath.mpf(value))) for value in x[finite]]
    np.testing.assert_allclose(actual, expected, rtol=4 * 2.0**-52, atol=5e-324)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_vector_powers_and_log_gamma():
    x = np.concatenate([WIDE, MODERATE, EDGES])
    for power in (x[::-1].copy(), np.full(len(x), 3.0), np.cos(np.arange(len(x)))):
        program = Program(lambda both: both[: len(x)] ** both[len(x) :], 2 * len(x))
        np.testing.assert_allclose(program.value(np.append(x, power)), x**power, rtol=2e-14)
    x = x[np.isfinite(x) & (np.abs(x) > 1e-300)]
    np.testing.assert_allclose(
        Program(lambda x: special.gammaln(x), len(x)).value(x), special.gammaln(x), 1e-13, 1e-14
    )


@pytest.mark.parametrize("function", [special.erfc, special.erfcx, special.ndtr, special.log_ndtr])
def test_vector_normal_tails(function):
    """Rounding x squared in the exponent costs these up to x squared ulp, as it does SciPy's."""
    x = np.concatenate([WIDE, MODERATE, MODERATE / 30, EDGES])
    np.testing.assert_allclose(Program(lambda x: function(x), len(x)).value(x), function(x), 3e-13, 1e-300)


def test_vector_angles_in_every_quadrant():
    y, x = (np.ravel(grid) for grid in np.meshgrid(*[np.concatenate([WIDE[:15], MODERATE[:15], EDGES])] * 2))
    actual = Program(lambda both: np.arctan2(*np.split(both, 2)), 2 * len(x)).value(np.append(y, x))
    np.testing.assert_allclose(actual, np.arctan2(y, x), rtol=4 * 2.0**-52, atol=5e-324)


@pytest.mark.parametrize("n", [2048, 5003])
def test_threads_share_a_long_loop_and_change_no_digit(n, monkeypatch):
    monkeypatch.setattr(chunks, "LEAST_WORK", 1000)
    design, ids = RNG.normal(size=(n, 9)), RNG.integers(0, 9, n)

    def function(x):
        eta = design @ x + np.cumsum(x)[ids]
        return np.sum(np.logaddexp(0, eta)) * np.sum(np.sin(eta) * design[(x[0] * eta).astype(int), 0])

    x = points(9, 1)[0] / 100
    program = check_scalar(function, x)
    assert "chunks for threads" in program.explain()
    entry = program.entry("gradient")

    def run(x, threads):
        out, workspace = np.empty(10), entry.workspace()
        workspace.use_threads(threads)
        call = entry.as_function(ctypes.c_void_p, ctypes.c_void_p)
        return call(x.ctypes.data, out.ctypes.data, workspace.address) or out.tolist()

    assert run(x, 1) == run(x, 2) == run(x, 5)
    assert run(x * 1e6, 3) < 0  # an index out of bounds


@pytest.mark.parametrize("n", [0, 1, 5, 8, 9, 67, 130, 259])
def test_every_length_of_tail(n):
    design, ids, lengths = RNG.normal(size=(n, 9)), RNG.integers(0, 9, n), RNG.integers(0, 9, n)

    def function(x):
        eta = np.tanh(design @ x)[::-1] + x[ids]
        total = np.sum(np.exp(eta) * np.cumsum(eta)) + np.max(eta, initial=-9) + np.prod(np.cos(eta / 9))
        for i in range(n):
            if eta[i] > 0.1:
                total += np.sum(np.exp(x[: lengths[i]] * eta[i] / 9))
        return total

    check_scalar(function, points(9))


def test_an_index_out_of_bounds_in_a_vector_lane_is_reported():
    table = np.arange(10.0)
    program = Program(lambda x: np.sum(np.exp(table[x.astype(int)])), 37)
    for position in (0, 20, 36):
        with pytest.raises(IndexError, match="index -11 is out of bounds for an axis of size 10"):
            program.value(np.where(np.arange(37) == position, -11, 0))
    with pytest.raises(IndexError):
        program.value(np.full(37, 1e300))


def test_of_two_errors_the_earlier_iterations_is_raised():
    def function(x):
        return sum(np.exp(x[7 // (i - 1 + int(x[0]))]) for i in range(40))

    with pytest.raises(IndexError):
        Program(function, 2).value([0, 0])


def test_a_huge_allocation_is_an_error_and_not_a_crash():
    program = Program(lambda x: np.cumsum(np.ones((int(x[0]), int(x[0])))).sum(), 1)
    with pytest.raises(MemoryError):
        program.value([2.0**32])
    assert program.value([2.0]) == 10


def test_an_endless_loop_can_be_cancelled():
    def function(x):
        t = x[0]
        while t > 0:
            t = np.sqrt(t)
        return t

    entry, x = Program(function, 1).entry("value"), np.ones(1)
    workspace = entry.workspace()
    threading.Timer(0.05, workspace.cancel).start()
    status = entry.as_function(ctypes.c_void_p, ctypes.c_void_p)(
        x.ctypes.data, x.ctypes.data, workspace.address
    )
    assert isinstance(entry.error(status, workspace), KeyboardInterrupt)


def recurrence(x):
    path = [x[0]]
    while len(path) < 50 + x[1]:
        path.append(np.sin(path[-1] * x[0]))
    return np.linalg.cholesky(np.outer(path[:9], path[:9]) + np.eye(9)).sum()


def test_a_program_travels_as_its_ir():
    program = Program(recurrence, 2)
    copy = pickle.loads(pickle.dumps(program))
    np.testing.assert_equal(copy.value_and_grad([1.2, 3.0]), program.value_and_grad([1.2, 3.0]))


def test_threads_compile_and_call_at_once():
    shared = Program(recurrence, 2)

    def work(k):
        own = Program(lambda x: k * recurrence(x), 2)
        return [own.value([1.2, k]) - k * shared.value_and_grad([1.2, k])[0] for _ in range(50)]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(work, range(4))), 0, atol=1e-12)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_use_after_fork():
    program = Program(recurrence, 2)
    expected = program.value([1.2, 0])
    if (child := os.fork()) == 0:
        fresh = Program(lambda x: recurrence(x) + 1, 2)
        os._exit(not (program.value([1.2, 0]) == expected and fresh.value([1.2, 0]) == expected + 1))
    assert os.waitpid(child, 0)[1] == 0


def compile_many(counts):
    for k in counts:
        data = np.full(10_000, float(k)) + np.arange(10_000)
        Program(lambda x, data=data, k=k: np.sum(np.sin(x[0] * data)) + k, 1).value_and_grad([0.1])
    gc.collect()


def test_compiling_again_and_again_keeps_no_python_objects():
    tracemalloc.start()
    try:
        compile_many(range(2))
        before = tracemalloc.get_traced_memory()[0]
        compile_many(range(2, 32))
        assert tracemalloc.get_traced_memory()[0] - before < 200_000
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_thousand_compiles_keep_little_memory_in_llvm_too():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    compile_many(range(100, 150))
    before = resident_bytes()
    compile_many(range(150, 1150))
    print("GROWTH", before, resident_bytes() - before)
    assert resident_bytes() - before < 20e6


def test_the_verifier_and_the_printer():
    with Builder() as builder:
        x = builder.root.add_param(FLOAT)
        builder.root.yields = [x * x + 1]
    assert to_text(builder.root) == "{ %0: float\n  %1: float = mul(%0, %0)\n  %2: float = add(%1, 1.0)\n} %2"
    builder.root.ops.reverse()
    with pytest.raises(InvalidIR, match="not defined"):
        verify(builder.root)


# The cache


def square_at_three():
    return Program(lambda x: x[0] ** 2, 1).value([3.0])


def test_the_cache_is_private_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("COBNUT_CACHE", str(folder := tmp_path / "cache"))
    assert square_at_three() == 9
    (file,) = folder.iterdir()
    assert os.name == "nt" or not (folder.stat().st_mode | file.stat().st_mode) & 0o077
    whole = file.read_bytes()
    for damaged in (b"", whole[:100], whole[:-9] + bytes(9 * [255])):
        file.write_bytes(damaged)
        assert square_at_three() == 9
        assert file.read_bytes() == whole
    folder.chmod(0o777)
    assert cache.folder() is None
    assert square_at_three() == 9


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="folders have no owner here")
def test_another_users_cache_is_neither_read_nor_written(tmp_path, monkeypatch):
    monkeypatch.setenv("COBNUT_CACHE", str(folder := tmp_path / "cache"))
    cache.write("key", b"code")
    assert cache.read("key") == b"code"
    monkeypatch.setattr(os, "getuid", lambda: folder.stat().st_uid + 1)
    assert (cache.read("key"), square_at_three(), len(list(folder.iterdir()))) == (None, 9, 1)


def test_a_read_only_cache_is_still_read(tmp_path, monkeypatch):
    """The refusal is staged, because permissions do not bind a superuser."""

    def refuse(path, *args):
        raise OSError(errno.EROFS, "Read-only file system", path)

    monkeypatch.setenv("COBNUT_CACHE", str(folder := tmp_path / "cache"))
    assert square_at_three() == 9
    monkeypatch.setattr(os, "open", refuse)
    assert Program(lambda x: x[0] ** 3, 1).value([3.0]) == 27
    monkeypatch.setattr(native, "assemble", None)
    assert (square_at_three(), len(list(folder.iterdir()))) == (9, 1)


def test_a_cache_that_cannot_be_made_or_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("COBNUT_CACHE", str(tmp_path / "file" / "cache"))
    assert square_at_three() == 9
    monkeypatch.setenv("COBNUT_CACHE", str(tmp_path / "full"))
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        value = square_at_three()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (value, list((tmp_path / "full").iterdir())) == (9, [])


def test_eight_processes_compile_into_one_cache(tmp_path):
    script = "from cobnut.compiler.program import Program; print(Program(lambda x: x @ x, 9).value([2] * 9))"
    environment = os.environ | {"COBNUT_CACHE": str(tmp_path / "cache")}
    runs = [
        subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE)
        for _ in range(8)
    ]
    assert [float(run.communicate()[0]) for run in runs] == [36] * 8
    assert len(list((tmp_path / "cache").iterdir())) == 1


# Other processors

OTHER_MACHINES = [
    native.Machine("aarch64-unknown-linux-gnu", "generic", "+neon"),
    native.Machine("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx512f"),
]


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("machine", OTHER_MACHINES, ids=lambda machine: machine.cpu)
def test_the_suite_generates_code_for_other_processors(machine):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    programs = suite_programs()
    for function, dim in programs.SIZES.items():
        data = programs.load(function.__name__)
        program = Program(lambda x, function=function, data=data: function(x, data), dim)
        assert native.assemble(
            generate(program.stages.lowered("gradient"), machine).text, machine
        ).startswith(b"\x7fELF")


def test_the_code_does_not_depend_on_the_hash_seed(tmp_path):
    """It is the key of the disk cache."""
    script = tmp_path / "root.py"
    script.write_text(
        "from scipy.optimize import brentq\n"
        "from cobnut.compiler.program import Program\n"
        "Program(lambda p: brentq(lambda x: x**3 - p[0], 0, 3), 1).value([2.0])\n"
    )
    entries = []
    for seed in "123":
        environment = os.environ | {"PYTHONHASHSEED": seed, "COBNUT_CACHE": str(tmp_path / "cache")}
        subprocess.run([sys.executable, script], env=environment, check=True)
        entries.append(sorted((tmp_path / "cache").rglob("*")))
    assert entries[0] and entries[0] == entries[2]


def test_the_forms_for_a_large_function_give_the_same_answers(monkeypatch):
    y = np.linspace(0.1, 2, 37)

    def f(x):
        a = np.exp(-x[0] * y)
        return np.sum(np.log(1 + a * x[1] ** 2)) + np.prod(1 + a / 9) + np.max(a[::-1] * y) + np.cumsum(a)[30]

    value, gradient = Program(f, 2).value_and_grad([0.3, 1.5])
    monkeypatch.setattr("cobnut.compiler.backend.codegen._MANY_LOOPS", 0)
    monkeypatch.setattr("cobnut.compiler.runtime.native._HUGE", 0)
    large = Program(f, 2).value_and_grad([0.3, 1.5])
    assert np.allclose([large[0], value], f([0.3, 1.5]), rtol=1e-13) and np.allclose(
        large[1], gradient, 1e-13
    )
