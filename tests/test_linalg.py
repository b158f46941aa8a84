"""What the specs of the factorisations leave out: free signs, bad data, and LAPACK's process."""

import ctypes
import itertools
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from specs.linalg import OBLONGS, regular
from support.arrays import Maker
from support.phases import assert_refused, phase_one, run

import aclops
from aclops.kernels.linalg import lapack

FAULTS = {
    "singular": aclops.inverse,
    "not positive-definite": aclops.cholesky,
    "A is singular": lambda a: aclops.triangular_solve(a, a),
}


def identities(count, n):
    return np.tile(np.eye(n, dtype="f"), (count, 1, 1))


def assert_orthonormal(columns):
    products = columns.mT @ columns
    np.testing.assert_allclose(products, np.eye(columns.shape[-1]) + 0 * products, atol=1e-5)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("shape", [*OBLONGS, (300, 5), (2, 5, 300), (20, 3, 3)])
def test_singular_vectors(shape, full):
    a, k = Maker("f")(shape, -1, 1), min(shape[-2:])
    a[..., :1] = a[..., -1:]
    u, s, v = aclops.svd(a, some=not full)
    assert (u.shape[-1], v.shape[-1]) == (shape[-2:] if full else (k, k))
    np.testing.assert_allclose(u[..., :k] * s[..., None, :] @ v[..., :k].mT, a, atol=2e-5)
    assert_orthonormal(u)
    assert_orthonormal(v)
    outputs = [np.full_like(x, np.nan) for x in (s, u, v)]
    run("aclnnSvd", a, full, True, *outputs)
    for got, want in zip(outputs, (s, u, v), strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("shape", [(9, 5, 4), (1, 600, 40)])
@pytest.mark.parametrize("scale", [0, 1e-30, 1e30])
def test_orthogonal_factors_of_extreme_matrices(scale, shape):
    a = Maker("f")(shape, -1, 1) * np.float32(scale)
    a[..., 2:30] = a[..., :1]
    (q, r), (u, s, v) = aclops.qr(a), aclops.svd(a)
    for columns, product in ((q, q @ r), (u, u * s[:, None] @ v.mT)):
        assert_orthonormal(columns)
        np.testing.assert_allclose(product, a, atol=1e-5 * scale)


@pytest.mark.parametrize("n", [3, 50, 130])
@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_names_the_matrix(words, n):
    a = identities(22, n)
    a[19, 1, 1] = 0
    with pytest.raises(aclops.AclError, match=f"{words} in batch element 19") as caught:
        FAULTS[words](a.reshape(2, 11, n, n))
    assert caught.value.status == 507035


@pytest.mark.parametrize("n", [3, 50])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_numbers_that_are_not_finite_stay_in_their_matrix(value, n):
    a = identities(2, n) + np.float32(0.01)
    clean, a[1, 1, 0] = a.copy(), value
    for function in (aclops.svd, aclops.cholesky):
        with pytest.raises(aclops.AclError, match="batch element 1"):
            function(a)
    for function in (aclops.inverse, lambda a: aclops.slogdet(a)[1], lambda a: aclops.qr(a)[1]):
        with suppress(aclops.AclError):  # a pivot of infinity may leave a zero
            got = function(a)
            np.testing.assert_array_equal(got[0], function(clean)[0])
            assert value == np.inf or np.isnan(got[1]).any()


def test_outputs_may_be_misaligned():
    a = Maker("f")((50, 50), -1, 1) + 9 * np.eye(50, dtype="f")
    odd = np.ndarray(a.shape, a.dtype, np.empty(a.nbytes + 1, np.uint8), 1)
    for function in (aclops.inverse, aclops.cholesky):
        np.testing.assert_array_equal(function(a, out=odd), function(a))


def test_distances_keep_nan():
    x = np.ones((6, 3), "f")
    x[2, 1] = np.nan
    for p in (0.0, 1.0, 2.0, 3.0, np.inf):
        assert np.isnan(aclops.pdist(x, p)).sum() == 5


def test_sizes_past_int32_are_refused():
    huge = np.broadcast_to(np.float32(1), (50_000, 50_000))
    status = phase_one("aclnnSlogdet", huge, np.empty((), "f"), np.empty((), "f"))[2]
    assert_refused(status, 161002, "the limit is 2147483647")
    with pytest.raises(aclops.AclError, match="the limit is 2147483647"):
        aclops.svd(huge[:, :1], some=False)


def test_without_scipy_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.linalg.cython_lapack", None)
    np.testing.assert_array_equal(aclops.inverse(identities(1, 50)), identities(1, 50))
    with pytest.raises(aclops.AclError, match=r"aclops\[linalg\]"):
        aclops.svd(identities(1, 3))


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize(
    "shape", [(1, 2, 1, 1, 1, 2, 17, 17), (3, 48, 48), (2, 129, 129), (240, 240), (811, 811)]
)
def test_factors_in_panels(shape, dtype):
    """At the last size, a panel on one thread has work in only some of the stages."""
    make, n, eps = Maker(dtype), shape[-1], np.finfo(dtype).eps
    a = regular(make, shape)
    definite = (a.astype("d") @ a.mT).astype(dtype)
    spoilt = np.where(np.tri(n, dtype=bool), definite, np.nan)

    def factors():
        lower, upper = aclops.cholesky(spoilt), aclops.cholesky(spoilt.mT, upper=True)
        return aclops.inverse(a), *aclops.slogdet(a), lower, upper

    lower = np.linalg.cholesky(definite.astype("d"))
    wanted = np.linalg.inv(a.astype("d")), *np.linalg.slogdet(a.astype("d")), lower, lower.mT
    shared = factors()
    aclops.set_num_threads(1)
    for got, same, want in zip(factors(), shared, wanted, strict=True):
        np.testing.assert_array_equal(got, same)
        np.testing.assert_allclose(got, want, rtol=0, atol=50 * eps * np.abs(want).max())


def test_pivots_are_the_largest_of_their_columns():
    a = Maker("d")((4, 150, 150), -1, 1)
    a[:, np.arange(150), np.arange(150)] = 1e-14
    np.testing.assert_allclose(a @ aclops.inverse(a), identities(4, 150), atol=1e-10)
    for got, want in zip(aclops.slogdet(a), np.linalg.slogdet(a), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-12)


@pytest.mark.parametrize(("n", "columns"), [(17, 1), (63, 130), (128, 67), (129, 1), (203, 50)])
def test_triangular_systems_in_strips(n, columns):
    a = Maker("f")((3, n, n), -1, 1) / n + 2 * identities(3, n)
    b = Maker("f")((3, n, columns), -1, 1)
    for upper, transpose in itertools.product([False, True], repeat=2):
        triangle = (np.triu if upper else np.tril)(a).astype("d")
        want = np.linalg.solve(triangle.mT if transpose else triangle, b)
        got = aclops.triangular_solve(b, a, upper, transpose)[0]
        np.testing.assert_allclose(got, want, atol=1e-6)


def test_the_thread_count_of_the_blas_is_restored():
    get = getattr(ctypes.CDLL(lapack.library().__file__), "scipy_openblas_get_num_threads", None)
    if get is None:
        pytest.skip("this SciPy has another BLAS")
    before = get()
    aclops.svd(identities(30, 50))
    assert get() == before


def test_lapack_works_on_both_sides_of_a_fork():
    code = """if True:
        import os, aclops, numpy as np
        aclops.set_num_threads(3)
        def check():
            assert (aclops.svd(2 * np.eye(400, dtype="f"))[1] == 2).all()
        check()
        child = os.fork()
        check()
        assert not child or os.waitpid(child, 0)[1] == 0
    """
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
