"""Data in the forms that large problems come in."""

import numpy as np
import pytest
from scipy import sparse, special

import cobnut as cn

RNG = np.random.default_rng(0)
X = (RNG.random((3000, 12)) < 0.2) * RNG.normal(size=(3000, 12))
BETA = RNG.normal(size=12)


def log_post(beta, design):
    return -np.sum(np.logaddexp(0, design @ beta))


def assert_same_as_dense(design, dense):
    actual, expected = (cn.compile(log_post, BETA, data=d).value_and_grad(BETA) for d in (design, dense))
    assert actual[0] == pytest.approx(log_post(BETA, np.asarray(dense, float)), rel=1e-12)
    np.testing.assert_allclose(actual[1], expected[1], rtol=1e-11)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_a_sparse_design(kind):
    assert_same_as_dense(kind(X), X)


def test_a_memory_mapped_design(tmp_path):
    np.save(tmp_path / "design.npy", X)
    assert_same_as_dense(np.load(tmp_path / "design.npy", mmap_mode="r"), X)


@pytest.mark.parametrize(
    ("design", "stored"), [(X.astype(np.float32), np.float32), (np.rint(3 * X), np.int8), (X, np.float64)]
)
def test_data_are_kept_in_the_narrowest_exact_type(design, stored):
    assert_same_as_dense(design, design.astype(float))
    entry = cn.compile(log_post, BETA, data=design).density().program.entry("gradient")
    assert max(entry.compiled.arrays, key=np.size).dtype == stored


def test_each_column_of_a_large_mixed_design_has_its_own_type():
    design = RNG.normal(size=(20_000, 30))
    design[:, ::3], design[:, 1::3] = design[:, ::3] > 0, design[:, 1::3].astype(np.float32)
    beta = np.cos(np.arange(30))
    target = cn.compile(log_post, beta, data=design)
    np.testing.assert_allclose(
        target.value_and_grad(beta)[1], -special.expit(design @ beta) @ design, rtol=1e-10
    )
    stored = target.density().program.entry("gradient").compiled.arrays
    assert sum(array.nbytes for array in stored) == pytest.approx(20_000 * 10 * (1 + 4 + 8), rel=0.01)


def test_a_long_loop_reads_one_packed_copy_for_gradient_and_hessian():
    design = RNG.normal(size=(100_000, 12))
    program = cn.compile(log_post, BETA, data=design).density().program
    assert "chunks for threads" in program.explain()
    for_gradient, for_hessian = (
        max(program.entry(kind).compiled.arrays, key=np.size) for kind in ("gradient", "hessian_vector")
    )
    assert for_gradient.ndim > 2 and for_gradient is for_hessian


def test_a_later_change_to_the_callers_array_changes_nothing():
    design = X.copy()
    passed, captured = (
        cn.compile(log_post, BETA, data=design),
        cn.compile(lambda b: log_post(b, design), BETA),
    )
    design[:] = 0
    for target in (passed, captured):
        assert target.value_and_grad(BETA)[0] == pytest.approx(log_post(BETA, X))
