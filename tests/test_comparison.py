"""`aclops.compare`."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from support.arrays import np_dtype
from support.device import tensor_at, upload
from support.pages import parsed, words

import aclops


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_ulps_count_the_values_between(dtype):
    """Within a binade, that is the difference of the bits."""
    rng = np.random.default_rng(0)
    want = rng.uniform(1.2, 1.6, (70, 1000)).astype(np_dtype(dtype))
    gaps = rng.integers(-3, 4, want.shape)
    gaps[69, 5], gaps[2, 7] = 20, -17
    got = (want.view(f"i{want.itemsize}") + gaps).astype(f"i{want.itemsize}").view(want.dtype)
    found = aclops.compare(got.T, want.T, worst=3)
    error = abs(got.astype(float) - want.astype(float))
    assert (found.size, found.different, found.unit) == (70000, np.count_nonzero(gaps), dtype)
    assert found.ulps == (20, 20, pytest.approx(abs(gaps).mean()))
    assert found.absolute == (error.max(), error.max(), pytest.approx(error.mean()))
    assert found.relative.max == pytest.approx((error / want.astype(float)).max())
    assert [(e.position, e.ulps) for e in found.worst[:2]] == [((5, 69), 20), ((7, 2), 17)]
    assert found.worst[0][1:3] == (got[69, 5], want[69, 5]) and found.worst[2].ulps == 3
    counts = np.bincount(abs(gaps).ravel())
    expected = {0: counts[0], 1: counts[1], 2: counts[2], 4: counts[3], 64: 2}
    assert {bound: n for bound, n in found.histogram.items() if n} == expected
    assert f"{counts[3]:,}" in words(parsed(found).find("svg")) and "[5, 69]" in str(found)


def test_special_values():
    nan, inf = math.nan, math.inf
    got = np.float32([nan, nan, 1, inf, inf, -0.0, 1e-45, 2 + 2**-21])
    found = aclops.compare(got, np.float32([nan, 1, nan, inf, -inf, 0, 0, 2]))
    assert (found.different, found.nan_mismatches, found.inf_mismatches) == (5, 2, 1)
    assert found.ulps.max == found.absolute.max == found.relative.max == inf
    assert (found.absolute.finite_max, found.relative.finite_max) == (2**-21, 2**-22)
    assert [e.position for e in found.worst] == [(1,), (2,), (4,), (7,), (6,)]
    assert "2 NaN mismatches, 1 infinity mismatch" in words(parsed(found))
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(found)


def test_the_coarser_type_is_the_unit():
    exact, rounded = np.array([1 / 3]), np.float16([1 / 3])
    error = abs(Fraction(float(rounded[0])) - Fraction(1 / 3)) * 2**12
    for pair in ((exact, rounded), (rounded, exact)):
        found = aclops.compare(*pair)
        assert (found.unit, found.ulps.max) == ("float16", error)


def test_integers_and_complex_numbers():
    assert aclops.compare([2**62 + 1, 5], [2**62, 5]).absolute.max == 1
    assert aclops.compare(np.uint8([0]), np.int8([-128])).ulps.max == 128
    assert aclops.compare([True, False], [True, True]).different == 1
    found = aclops.compare(np.complex64([1 + 2**-22 + 1j, 6 + 8j]), np.complex64([1 + 1j, 3 + 4j]))
    assert found.worst[0][3:5] == (5, 1) and found.worst[1].ulps == 2 and "6+8j" in str(found)


def test_every_kind_of_tensor(tmp_path):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.save(tmp_path / "x.npy", x.astype(">f4"))
    x.tofile(tmp_path / "x.bin")
    device, halves = tensor_at(upload(x), [2, 3]), torch.tensor(x).bfloat16()
    for same in (device, halves, x.tolist(), tmp_path / "x.npy", str(tmp_path / "x.bin")):
        assert aclops.compare(same, x).different == 0
        assert aclops.compare(x + np.eye(2, 3, dtype="f4"), same, worst=0).different == 2
    for same in (x[:0], x[0, 0]):
        assert "are equal" in words(parsed(aclops.compare(same, same)))
    assert aclops.compare(1.5, np.float32(1)).worst[0].position == ()


def test_refusals(tmp_path):
    x = np.zeros(3, np.float32)
    (tmp_path / "short.bin").write_bytes(bytes(11))
    (tmp_path / "bad.npy").write_bytes(b"\x93NUMPY\x01")
    np.save(tmp_path / "pickled.npy", np.array([None] * 3))
    for got, message in [
        (x[:1], r"shape \(1,\), but want has \(3,\)"), (None, "got is null"), ({}, "not a tensor"),
        (["a"] * 3, "dtype <U1"), ([[1], 2, 3], "not a tensor"), (tmp_path, "not a file"),
        (tmp_path / "short.bin", "11 bytes, but float32 .* takes 12"),
        (tmp_path / "bad.npy", "cannot be read"), (tmp_path / "pickled.npy", "cannot be read"),
    ]:  # fmt: skip
        with pytest.raises(aclops.AclError, match=f"compare: .*{message}"):
            aclops.compare(got, x)
    with pytest.raises(aclops.AclError, match="two raw files"):
        aclops.compare("a.bin", "b.bin")
    with pytest.raises(aclops.AclError, match="negative"):
        aclops.compare(x, x, worst=-1)
