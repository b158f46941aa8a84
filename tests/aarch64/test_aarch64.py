"""What is particular to Arm, against NumPy in float64. `make test-aarch64` runs it under QEMU.

Emulated, a kernel takes seconds to compile, so each case is here for code that no other reaches.
"""

import ctypes
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import aclops
from aclops.calls import python_api
from aclops.kernels.gemm import microkernels
from aclops.ops.catalogue import find

BFLOAT16 = ml_dtypes.bfloat16
SHAPES = {"blocked": (30, 1603, 83), "streamed": (3, 1603, 83)}
FLUSH_TO_ZERO = 1 << 24  # in FPCR


@pytest.fixture(autouse=True)
def three_threads():
    aclops.set_num_threads(3)


def uniform(shape, top, dtype):
    return np.random.default_rng(shape).uniform(-top, top, shape).astype(dtype)


def factors(path, top, dtype):
    m, k, n = SHAPES[path]
    return uniform((m, k), top, dtype), uniform((n, k), top, dtype).T


def with_steps(function, *arguments):
    executor = aclops.plan(function, *arguments)
    return executor.run(), str(executor)


def assert_close(got, want, relative, absolute=0):
    np.testing.assert_allclose(got.astype(np.float64), want, relative, absolute)


def test_a_core_without_dot_products_is_given_none():
    code = "from aclops.codegen.target import target; print(target())"
    settings = os.environ | {"QEMU_CPU": "cortex-a53"}
    found = subprocess.check_output([sys.executable, "-c", code], env=settings, text=True)
    assert "aarch64" in found and "+dotprod" not in found and "+bf16" not in found


@pytest.mark.parametrize("path", SHAPES)
def test_bfdot(path):
    a, b = factors(path, 1, BFLOAT16)
    a[1, -1] = np.inf  # beside the zeros that fill the last word
    a[2], b[:, 2] = 2.0**-127, 2.0**100  # only that instruction flushes these
    want = np.einsum("ik,kj", a.astype(np.float64), b.astype(np.float64))
    want[2] = 0
    got, steps = with_steps(aclops.mm, a, b)
    assert {"blocked": "bfdot", "streamed": "streamed"}[path] in steps
    assert_close(got, want, 2**-8, 1e-4)


@pytest.mark.parametrize("path", SHAPES)
@pytest.mark.parametrize("name", ["sdot", "int16 pairs"])
def test_int8_products_are_exact(monkeypatch, name, path):
    if name != "sdot":
        others = [row for row in microkernels.TABLE if row[2].name != "sdot"]
        monkeypatch.setattr(microkernels, "TABLE", others)
    a, b = factors(path, 128, np.int8)
    a[0], a[1], b[:, 0], b[:, 1] = -128, 127, -128, 127
    int_mm = python_api.function(find("int_mm"))  # it has no plans yet
    got, steps = with_steps(int_mm, a, b)
    assert (name if path == "blocked" else path) in steps
    np.testing.assert_array_equal(got, a.astype(np.int32) @ b, strict=True)


@pytest.mark.parametrize("path", SHAPES)
def test_float32_products_have_the_same_bits_on_any_threads(path):
    a, b = factors(path, 1, np.float32)
    got = aclops.mm(a, b)
    assert_close(got, np.einsum("ik,kj", a.astype(np.float64), b.astype(np.float64)), 1e-5, 1e-4)
    aclops.set_num_threads(1)
    assert aclops.mm(a, b).tobytes() == got.tobytes()


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_16_bit_floats_convert_as_in_numpy(dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
    np.testing.assert_array_equal(aclops.cast(every, np.float32), wide)
    with np.errstate(all="ignore"):
        ties = np.concatenate([wide, wide[:-1] / 2 + wide[1:] / 2, wide * 1.001])
        want = ties.astype(dtype).astype(np.float32)
    np.testing.assert_array_equal(aclops.cast(ties, dtype).astype(np.float32), want)


@pytest.mark.parametrize("name", ["exp", "log", "cos"])
def test_vector_math(name):
    odd = [np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 1e-40, -100, 1e30]
    x = np.concatenate([uniform(1002, 50, np.float32), np.array(odd, np.float32)])
    with np.errstate(all="ignore"):
        want = getattr(np, name)(x.astype(np.float64)).astype(np.float32)
    assert_close(getattr(aclops, name)(x), want, 3e-7, 2e-45)


def test_a_threads_flush_mode_changes_no_result():
    tiny, libm, mode = np.full(1 << 19, 1e-40, np.float32), ctypes.CDLL("libm.so.6"), ctypes.c_uint
    want = (tiny * 2).tobytes()
    libm.fesetmode(ctypes.byref(mode(FLUSH_TO_ZERO)))
    try:
        assert aclops.add(tiny, tiny).tobytes() == want
        assert (tiny[:1] * 2).tobytes() == bytes(4)
    finally:
        libm.fesetmode(ctypes.byref(mode(0)))


def test_sums_on_a_stream():
    x, stream = uniform((301, 1003), 1, np.float32), aclops.Stream()
    total = aclops.sum(aclops.sum(x, [1], stream=stream), stream=stream)
    stream.synchronize()
    assert_close(total, x.sum(dtype=np.float64), 1e-5, 1e-3)


@pytest.mark.parametrize("dtype", [np.int16, np.int64])
def test_compaction_by_table_lookups(dtype):
    x = uniform(5003, 100, dtype)
    np.testing.assert_array_equal(aclops.masked_select(x, x > 9), x[x > 9], strict=True)
